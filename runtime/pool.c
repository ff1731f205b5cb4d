/* Each thread has a slot that holds its share of the current region. It takes chunks from the
 * front of its own share, then from the back of the others'. The caller waits for the work to be
 * done, not for the workers, so one that never turns up delays nothing. */
#include "pool.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "affinity.h"
#include "clock.h"

enum {
  LINE = 128, /* two cache lines, since neighbours are fetched in pairs */
  GRAINS_PER_SHARE = 32,
  SPINS_PER_YIELD = 1024,
  SPIN_AFTER_RUN_US = 1000,
  SPIN_WITHIN_RUN_US = 20000,
  STACK_BYTES = 8 << 20,
};

/* Work is counted in grains, so that both ends of a share fit in one atomic word. */
typedef struct {
  uint32_t begin, end;
} grains;

typedef struct {
  dlcomp_watch *watch;
  dlcomp_task *task;
  void *closure;
  int64_t count, grain_count;
  int threads;
} region;

typedef struct {
  _Alignas(LINE) _Atomic grains share;
  region region; /* a copy, so that one cache miss brings a worker all that it needs */
  _Alignas(LINE) atomic_bool asleep;
  pthread_mutex_t mutex;
  pthread_cond_t wake;
  pthread_t thread;
} slot;

static struct {
  _Alignas(LINE) atomic_bool busy;
  int workers;     /* guarded by `busy`, as the next two are */
  bool is_crowded; /* there are more threads than CPUs */
  bool is_forked;  /* GNU OpenMP would wait for the threads of the parent */
  dlcomp_cpus callers_cpus; /* when the workers were given theirs */
  _Alignas(LINE) atomic_bool within_run, dismissed;
  _Alignas(LINE) _Atomic int64_t unfinished;
  slot slots[DLCOMP_MAX_THREADS]; /* the first is the caller's */
} pool;

/* Waits a moment. Now and then it lets another thread have the CPU, and returns true. */
static bool spin(unsigned *spins) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
  if (++*spins % SPINS_PER_YIELD) return false;
  sched_yield();
  return true;
}

/* Takes half of what is left of a share: the front half for its owner, else the back half. */
static bool claim(slot *from, bool owner, grains *chunk) {
  grains share = atomic_load(&from->share), rest;
  do {
    if (share.begin == share.end) return false;
    uint32_t half = (share.end - share.begin + 1) / 2;
    *chunk = rest = share;
    if (owner) chunk->end = rest.begin = share.begin + half;
    else chunk->begin = rest.end = share.end - half;
  } while (!atomic_compare_exchange_weak(&from->share, &share, rest));
  return true;
}

/* floor(total * part / parts), without overflow. */
static int64_t boundary(int64_t total, int64_t part, int64_t parts) {
  return total / parts * part + total % parts * part / parts;
}

/* A thread that holds unreported grains keeps the region open, so it reads the region only after
 * its first claim and reports only after its last. */
static void work(slot *slots, int self, grains chunk, _Atomic int64_t *unfinished) {
  const region job = slots[self].region;
  dlcomp_runner runner = {job.watch, job.task, job.closure, self, 1};
  int64_t finished = 0;
  for (int step = 0; step < job.threads;) {
    if (chunk.begin < chunk.end)
      dlcomp_run_slices(&runner, boundary(job.count, chunk.begin, job.grain_count),
                        boundary(job.count, chunk.end, job.grain_count));
    finished += chunk.end - chunk.begin;
    while (step < job.threads && !claim(&slots[(self + step) % job.threads], !step, &chunk)) step++;
  }
  atomic_fetch_sub(unfinished, finished);
}

static void sleep_until_needed(slot *self) {
  pthread_mutex_lock(&self->mutex);
  atomic_store(&self->asleep, true);
  grains share = atomic_load(&self->share);
  if (share.begin < share.end || atomic_load(&pool.dismissed)) atomic_store(&self->asleep, false);
  while (atomic_load(&self->asleep)) pthread_cond_wait(&self->wake, &self->mutex);
  pthread_mutex_unlock(&self->mutex);
}

static void wake(slot *worker) {
  pthread_mutex_lock(&worker->mutex);
  atomic_store(&worker->asleep, false);
  pthread_mutex_unlock(&worker->mutex);
  pthread_cond_signal(&worker->wake);
}

/* False if the worker is dismissed instead. */
static bool await_chunk(slot *self, grains *chunk) {
  int64_t idle_since = 0;
  for (unsigned spins = 0; !claim(self, true, chunk);) {
    if (!spin(&spins)) continue;
    if (atomic_load(&pool.dismissed)) return false;
    int64_t now = microseconds(CLOCK_MONOTONIC);
    int64_t patience = atomic_load(&pool.within_run) ? SPIN_WITHIN_RUN_US : SPIN_AFTER_RUN_US;
    if (!idle_since) idle_since = now;
    if (now - idle_since < patience) continue;
    sleep_until_needed(self);
    idle_since = 0;
  }
  return true;
}

static void *serve(void *argument) {
  slot *self = argument;
  fesetenv(FE_DFL_ENV);
  for (grains chunk; await_chunk(self, &chunk);)
    work(pool.slots, (int)(self - pool.slots), chunk, &pool.unfinished);
  return NULL;
}

static bool start_worker(slot *worker) {
  atomic_store(&worker->share, ((grains){0, 0}));
  atomic_store(&worker->asleep, false);
  pthread_mutex_init(&worker->mutex, NULL);
  pthread_cond_init(&worker->wake, NULL);

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  /* The worker inherits the mask, which leaves signals to the host's threads. */
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  bool started = !pthread_create(&worker->thread, &attributes, serve, worker);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  return started;
}

/* Workers would inherit the caller's CPUs, and it may be bound to one. */
static void place_workers(void) {
  dlcomp_cpus cpus = dlcomp_process_cpus(pool.workers + 1);
  for (int i = 1; i <= pool.workers; i++)
    pthread_setaffinity_np(pool.slots[i].thread, sizeof cpus, cpus.sets);
  pool.is_crowded = dlcomp_cpu_count(&cpus) <= pool.workers;
  pool.callers_cpus = dlcomp_thread_cpus(0);
}

static bool caller_has_moved(void) {
  dlcomp_cpus cpus = dlcomp_thread_cpus(0);
  return memcmp(&cpus, &pool.callers_cpus, sizeof cpus);
}

/* Only the forking thread lives on in a child: neither the workers nor another caller do. */
static void forget_threads(void) {
  pool.workers = 0;
  pool.is_forked = true;
  atomic_store(&pool.busy, false);
  atomic_store(&pool.within_run, false);
  atomic_store(&pool.dismissed, false);
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_threads);
}

static region divided(dlcomp_watch *watch, dlcomp_task *task, void *closure, int64_t count,
                      int threads) {
  int64_t most_grains = (int64_t)threads * GRAINS_PER_SHARE;
  return (region){watch, task, closure, count, count < most_grains ? count : most_grains, threads};
}

static void deal(region job, slot *slots, _Atomic int64_t *unfinished) {
  atomic_store_explicit(unfinished, job.grain_count, memory_order_relaxed);
  for (int i = 0; i < job.threads; i++) {
    grains share = {boundary(job.grain_count, i, job.threads),
                    boundary(job.grain_count, i + 1, job.threads)};
    slots[i].region = job;
    atomic_store_explicit(&slots[i].share, share, memory_order_release);
  }
}

/* The caller's part: it works, and then polls its host until the others are done. */
static void lead(slot *slots, _Atomic int64_t *unfinished) {
  work(slots, 0, (grains){0, 0}, unfinished);
  for (unsigned spins = 0; atomic_load(unfinished);)
    if (spin(&spins)) dlcomp_watch_poll(slots[0].region.watch);
}

typedef struct {
  const dlcomp_team *team;
  slot *slots;
  _Alignas(LINE) _Atomic int64_t unfinished;
} team_region;

static void join_in(void *argument) {
  team_region *shared = argument;
  int self = shared->team->thread_number();
  if (self == 0) {
    lead(shared->slots, &shared->unfinished);
  } else if (self < shared->slots[0].region.threads) {
    fenv_t own_mode;
    fegetenv(&own_mode);
    fesetenv(FE_DFL_ENV);
    work(shared->slots, self, (grains){0, 0}, &shared->unfinished);
    fesetenv(&own_mode);
  }
}

/* The whole team is called, since OpenMP ends the threads that a region leaves out. */
static void run_on_team(const dlcomp_team *team, region job) {
  slot slots[job.threads];
  team_region shared = {team, slots, 0};
  deal(job, slots, &shared.unfinished);
  team->parallel(join_in, &shared, 0, 0);
}

static void publish(region job) {
  deal(job, pool.slots, &pool.unfinished);
  /* Either a worker sees its share before it sleeps, or it is seen asleep here. */
  atomic_thread_fence(memory_order_seq_cst);
  for (int i = 1; i < job.threads; i++)
    if (atomic_load(&pool.slots[i].asleep)) wake(&pool.slots[i]);
}

void dlcomp_pool_run(int threads, const dlcomp_team *team, dlcomp_watch *watch, dlcomp_task *task,
                     void *closure, int64_t count) {
  bool has_team = team && !pool.is_forked && team->max_threads() == threads;
  if (threads > count) threads = (int)count;
  if (threads > DLCOMP_MAX_THREADS) threads = DLCOMP_MAX_THREADS;
  if (threads > 1 && has_team) {
    run_on_team(team, divided(watch, task, closure, count, threads));
    return;
  }
  if (threads <= 1 || atomic_exchange(&pool.busy, true)) {
    dlcomp_run_slices(&(dlcomp_runner){watch, task, closure, 0, 1}, 0, count);
    return;
  }
  int workers_before = pool.workers;
  while (pool.workers + 1 < threads && start_worker(&pool.slots[pool.workers + 1])) pool.workers++;
  if (threads > pool.workers + 1) threads = pool.workers + 1;
  bool begins_run = !atomic_load(&pool.within_run);
  if (begins_run) atomic_store(&pool.within_run, true);
  if (pool.workers > workers_before || (begins_run && pool.is_crowded && caller_has_moved()))
    place_workers();

  publish(divided(watch, task, closure, count, threads));
  lead(pool.slots, &pool.unfinished);
  atomic_store_explicit(&pool.busy, false, memory_order_release);
}

void dlcomp_pool_rest(void) {
  atomic_store_explicit(&pool.within_run, false, memory_order_relaxed);
}

void dlcomp_pool_dismiss(void) {
  if (atomic_exchange(&pool.busy, true)) return;
  atomic_store(&pool.dismissed, true);
  for (; pool.workers; pool.workers--) {
    wake(&pool.slots[pool.workers]);
    pthread_join(pool.slots[pool.workers].thread, NULL);
  }
  atomic_store(&pool.dismissed, false);
  atomic_store(&pool.busy, false);
}
