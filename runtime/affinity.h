/* The CPUs that the process may use, which the calling thread's own affinity may understate. */
#pragma once

#include <sched.h>

enum { DLCOMP_MAX_CPUS = 8192 };

typedef struct {
  cpu_set_t sets[DLCOMP_MAX_CPUS / CPU_SETSIZE];
} dlcomp_cpus;

/* Of one thread by its id, or of the caller for 0. Empty if the system does not say. */
dlcomp_cpus dlcomp_thread_cpus(int thread);

/* Those of the main thread, as `taskset` sets them, and of the caller. If OpenMP has bound the main
 * thread, those that it had before. If that makes fewer than `wanted`, those of all threads. */
dlcomp_cpus dlcomp_process_cpus(int wanted);

static inline int dlcomp_cpu_count(const dlcomp_cpus *cpus) {
  return CPU_COUNT_S(sizeof *cpus, cpus->sets);
}
