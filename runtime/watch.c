#include "watch.h"

#include <pthread.h>
#include <setjmp.h>

#include "clock.h"

enum { POLL_INTERVAL_US = 50000, SLICE_GROWTH = 16 };

typedef struct {
  const dlcomp_runner *runner;
  jmp_buf exit;
} running_task;

/* Each thread's running_task. _Thread_local would make a library depend on the dynamic loader. */
static pthread_key_t current;

__attribute__((constructor(101))) static void make_key(void) { pthread_key_create(&current, NULL); }
__attribute__((destructor)) static void drop_key(void) { pthread_key_delete(current); }

/* The other threads only follow the first, which is the host's. */
static bool is_stopped(dlcomp_watch *watch, int thread, int64_t now) {
  if (atomic_load_explicit(&watch->stopped, memory_order_relaxed)) return true;
  if (thread || !watch->should_stop) return false;
  if (!watch->last_asked_us) watch->last_asked_us = now;
  if (now - watch->last_asked_us < POLL_INTERVAL_US) return false;
  void *own = pthread_getspecific(current); /* The host may run another model meanwhile. */
  bool stopped = watch->should_stop(watch->host);
  pthread_setspecific(current, own);
  watch->last_asked_us = microseconds(CLOCK_MONOTONIC_COARSE);
  atomic_store(&watch->stopped, stopped);
  return stopped;
}

bool dlcomp_watch_poll(dlcomp_watch *watch) {
  return is_stopped(watch, 0, microseconds(CLOCK_MONOTONIC_COARSE));
}

/* Slices grow until the coarse clock, which ticks every few milliseconds, sees one pass. */
__attribute__((noinline)) static void slice_up(dlcomp_runner *runner, int64_t begin, int64_t end) {
  for (int64_t before = 0; begin < end;) {
    int64_t now = microseconds(CLOCK_MONOTONIC_COARSE);
    if (is_stopped(runner->watch, runner->thread, now)) return;
    if (now == before && runner->slice < INT64_MAX / SLICE_GROWTH) runner->slice *= SLICE_GROWTH;
    int64_t next = end - begin > runner->slice ? begin + runner->slice : end;
    runner->task(runner->closure, begin, next, runner->thread);
    begin = next, before = now;
  }
}

void dlcomp_run_slices(dlcomp_runner *runner, int64_t begin, int64_t end) {
  running_task running;
  running.runner = runner;
  pthread_setspecific(current, &running);
  if (!setjmp(running.exit)) slice_up(runner, begin, end);
}

void dlcomp_rt_poll_task(void) {
  running_task *running = pthread_getspecific(current);
  if (!running) return; /* The process is exiting. */
  const dlcomp_runner *runner = running->runner;
  if (is_stopped(runner->watch, runner->thread, microseconds(CLOCK_MONOTONIC_COARSE)))
    longjmp(running->exit, 1);
}
