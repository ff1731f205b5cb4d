/* Stopping a run from outside: by a signal, a time limit, or whatever else its host watches. */
#pragma once

#include <stdatomic.h>

#include "abi.h"
#include "types.h"

typedef struct {
  dlcomp_should_stop *should_stop; /* may be NULL */
  void *host;
  int64_t last_asked_us; /* 0 before a run's first poll */
  atomic_bool stopped;
} dlcomp_watch;

/* Asks the host, if it is time to. Only for the thread that runs the model. */
bool dlcomp_watch_poll(dlcomp_watch *);

/* One thread's part in one parallel region. */
typedef struct {
  dlcomp_watch *watch;
  dlcomp_task *task;
  void *closure;
  int thread;
  int64_t slice; /* the iterations for one call of the task; starts at 1 */
} dlcomp_runner;

/* Covers [begin, end) with calls that each take milliseconds at most, if single iterations do.
 * Once the run is stopped, it skips the rest. */
void dlcomp_run_slices(dlcomp_runner *, int64_t begin, int64_t end);
