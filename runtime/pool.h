/* The process's one pool of worker threads. */
#pragma once

#include "watch.h"

enum { DLCOMP_MAX_THREADS = 1024 };

/* The threads of an OpenMP library. They spin after each of its regions, as the pool's do, so in a
 * process that uses both, each would hold CPUs that the other needs. */
typedef struct {
  void (*parallel)(void (*body)(void *), void *argument, unsigned threads, unsigned flags);
  int (*max_threads)(void), (*thread_number)(void);
} dlcomp_team;

/* Covers [0, count) with calls of `task` on at most `threads` threads, the caller's among them.
 * They are those of `team`, if there is one and it has exactly so many.
 * If the watch stops the run, a part is left undone. No call is still running on return. */
void dlcomp_pool_run(int threads, const dlcomp_team *team, dlcomp_watch *, dlcomp_task *task,
                     void *closure, int64_t count);

/* Tells the workers that a run is over, so that they go to sleep soon. */
void dlcomp_pool_rest(void);

/* Ends the workers and waits for them, unless they are in use. A later region starts new ones. */
void dlcomp_pool_dismiss(void);
