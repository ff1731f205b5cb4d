#include "affinity.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A static library's user need not link with -ldl. */
#pragma weak dlopen
#pragma weak dlsym
#pragma weak dlclose

dlcomp_cpus dlcomp_thread_cpus(int thread) {
  dlcomp_cpus cpus = {0};
  sched_getaffinity(thread, sizeof cpus, cpus.sets);
  return cpus;
}

static void add(dlcomp_cpus *cpus, dlcomp_cpus more) {
  CPU_OR_S(sizeof more, cpus->sets, cpus->sets, more.sets);
}

/* OpenMP divides the process's CPUs into places, and binds the main thread to the first. */
static void add_places(dlcomp_cpus *cpus, const dlcomp_cpus *of_main, void *library) {
  int (*places)(void) = dlsym(library, "omp_get_num_places");
  int (*size_of)(int) = dlsym(library, "omp_get_place_num_procs");
  void (*list)(int, int *) = dlsym(library, "omp_get_place_proc_ids");
  for (int i = 0; places && size_of && list && i < places(); i++) {
    int size = size_of(i), ids[size + 1];
    list(i, ids);
    dlcomp_cpus place = {0};
    while (size--) CPU_SET_S(ids[size], sizeof place, place.sets);
    if (!i && memcmp(&place, of_main, sizeof place)) return;
    add(cpus, place);
  }
}

static bool openmp_binds_threads(void) {
  return getenv("OMP_PROC_BIND") || getenv("OMP_PLACES") || getenv("GOMP_CPU_AFFINITY") ||
         getenv("KMP_AFFINITY");
}

/* Asks each loaded library, since Python's packages load their copies of OpenMP privately. */
static void add_openmp_places(dlcomp_cpus *cpus, const dlcomp_cpus *of_main) {
  FILE *maps = dlopen && dlsym && dlclose ? fopen("/proc/self/maps", "re") : NULL;
  if (!maps) return;
  for (char line[4096]; fgets(line, sizeof line, maps);) {
    line[strcspn(line, "\n")] = '\0';
    const char *path = strstr(line, " r-xp ") ? strchr(line, '/') : NULL;
    void *library = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library) continue;
    add_places(cpus, of_main, library);
    dlclose(library);
  }
  fclose(maps);
}

static void add_all_threads(dlcomp_cpus *cpus) {
  DIR *threads = opendir("/proc/self/task");
  if (!threads) return;
  for (struct dirent *each; (each = readdir(threads));)
    add(cpus, dlcomp_thread_cpus(atoi(each->d_name)));
  closedir(threads);
}

dlcomp_cpus dlcomp_process_cpus(int wanted) {
  dlcomp_cpus of_main = dlcomp_thread_cpus(getpid()), cpus = dlcomp_thread_cpus(0);
  add(&cpus, of_main);
  if (openmp_binds_threads() && dlcomp_cpu_count(&cpus) < sysconf(_SC_NPROCESSORS_CONF))
    add_openmp_places(&cpus, &of_main);
  if (dlcomp_cpu_count(&cpus) < wanted) add_all_threads(&cpus);
  return cpus;
}
