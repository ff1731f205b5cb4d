#include "machine.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "affinity.h"

enum { PATH_BYTES = 4096 };

/* A cgroup's own limit, or something not positive if it has none. */
typedef int64_t limit_reader(const char *folder);

/* Reads the first or second number of a file; 0 if it is missing or is a word such as "max". */
static int64_t read_number(const char *folder, const char *name, int position) {
  char path[2 * PATH_BYTES];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (!file) return 0;
  int64_t numbers[2];
  int count = fscanf(file, "%" SCNd64 " %" SCNd64, &numbers[0], &numbers[1]);
  fclose(file);
  return position < count ? numbers[position] : 0;
}

static int64_t cpu_quota(const char *folder) {
  int64_t quota = read_number(folder, "cpu.max", 0), period = read_number(folder, "cpu.max", 1);
  if (!quota) {
    quota = read_number(folder, "cpu.cfs_quota_us", 0);
    period = read_number(folder, "cpu.cfs_period_us", 0);
  }
  if (quota <= 0 || period <= 0) return 0;
  /* Round down: workers spin, so a thread for a part of a CPU would get them all throttled. */
  return quota < period ? 1 : quota / period;
}

static int64_t memory_quota(const char *folder) {
  int64_t bytes = read_number(folder, "memory.max", 0);
  return bytes ? bytes : read_number(folder, "memory.limit_in_bytes", 0);
}

static bool lists(const char *names, const char *name) {
  size_t length = strlen(name);
  for (const char *at = names; (at = strstr(at, name)); at += length)
    if ((at == names || at[-1] == ',') && (!at[length] || at[length] == ',')) return true;
  return false;
}

/* Lowers `limit` to that of the process's cgroup and of every ancestor. In a container the mount
 * may begin part of the way down; the walk then meets the container's limit at the top. */
static int64_t within_cgroups(int64_t limit, const char *root, const char *controller,
                              limit_reader *read_limit) {
  char line[PATH_BYTES], folder[PATH_BYTES];
  snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
  FILE *groups = fopen(line, "re");
  if (!groups) return limit;
  while (fgets(line, sizeof line, groups)) {
    /* "id:controllers:path", where version 2 has no controllers. */
    line[strcspn(line, "\n")] = '\0';
    char *path = line;
    strsep(&path, ":");
    const char *controllers = strsep(&path, ":");
    if (!path || (*controllers && !lists(controllers, controller))) continue;
    for (;;) {
      snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root,
               *controllers ? controller : "", path);
      int64_t own = read_limit(folder);
      if (own > 0 && own < limit) limit = own;
      char *last = strrchr(path, '/');
      if (!last) break;
      *last = '\0';
    }
  }
  fclose(groups);
  return limit;
}

int dlcomp_available_cpus(const char *root) {
  dlcomp_cpus allowed = dlcomp_process_cpus(0);
  int64_t cpus = dlcomp_cpu_count(&allowed);
  if (!cpus) cpus = sysconf(_SC_NPROCESSORS_ONLN);
  return (int)within_cgroups(cpus > 0 ? cpus : 1, root, "cpu", cpu_quota);
}

int64_t dlcomp_available_memory(const char *root) {
  int64_t bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return within_cgroups(bytes, root, "memory", memory_quota);
}
