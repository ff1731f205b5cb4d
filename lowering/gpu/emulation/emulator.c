/* Runs a launch block by block, with a fiber for each thread, and stops at the first fault.
 *
 * An epoch is the time between two barriers of one block. Each element remembers its last write and
 * a read, so a race is found whatever order the threads happen to run in.
 */
#define _GNU_SOURCE
#include "emulator.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { SHARED_BYTES = 228 << 10, STACK_BYTES = 256 << 10 };
enum { SEVERAL = MOST_THREADS };
typedef enum { DONE, AT_BARRIER, IN_WARP } state;

typedef struct {
  jmp_buf place;
  state state;
  const char *site;
  warp_operation *operation;
  void *operands;
} fiber;

char emulated_report[1024];
allocation *emulated_allocations;

static _Alignas(16) char shared_data[SHARED_BYTES];
static allocation shared = {.data = shared_data, .bytes = SHARED_BYTES};
static fiber fibers[MOST_THREADS];
static int started, thread;
static jmp_buf scheduler, failure;
static uint32_t epoch, block_began, launch_began;
static struct {
  kernel *code;
  const char *name;
  void **parameters;
  unsigned block[3], blocks[3], threads[3];
} launch;


void emulated_fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(emulated_report, sizeof emulated_report - 256, format, arguments);
  va_end(arguments);
  snprintf(strchr(emulated_report, 0), 256, ", in block (%u, %u, %u) of %.150s", launch.block[0],
           launch.block[1], launch.block[2], launch.name);
  _longjmp(failure, 1);
}

/* Fibers. swapcontext makes a system call, so it only starts them. */

static void suspend(state why, const char *site) {
  fibers[thread].state = why, fibers[thread].site = site;
  if (!_setjmp(fibers[thread].place)) _longjmp(scheduler, 1);
}

static void resume(int number) {
  thread = number;
  if (!_setjmp(scheduler)) _longjmp(fibers[number].place, 1);
}

static void live(void) {
  for (;;) {
    suspend(DONE, "the end");
    emulated_start_thread(thread);
    launch.code(launch.parameters);
  }
}

static void start_fibers(int count) {
  static char *stacks;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  if (!stacks) stacks = mmap(NULL, MOST_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (stacks == MAP_FAILED) stacks = NULL, emulated_fail("the emulator has no memory for its stacks");
  for (; started < count; started++) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks + started * STACK_BYTES, .ss_size = STACK_BYTES};
    makecontext(&context, live, 0);
    thread = started;
    if (!_setjmp(scheduler)) setcontext(&context);
  }
}

/* Warps and barriers */

void emulated_in_warp(const char *site, warp_operation *operation, void *operands) {
  fibers[thread].operation = operation, fibers[thread].operands = operands;
  suspend(IN_WARP, site);
}

int emulated_thread(void) { return thread; }

/* Until each of its lanes is at a barrier or has ended. */
static void run_warp(int first, int count) {
  fiber *lanes = fibers + first;
  for (;;) {
    int waiting = -1;
    for (int lane = 0; lane < count; lane++) {
      resume(first + lane);
      if (lanes[lane].state == IN_WARP) waiting = lane;
    }
    if (waiting < 0) return;
    for (int lane = 0; lane < WARP; lane++)
      if (lane >= count || lanes[lane].site != lanes[waiting].site)
        emulated_fail("divergent warp: thread %d waits at %s for thread %d, which %s %s", first + waiting,
             lanes[waiting].site, first + lane, lane < count ? "is at" : "does not",
             lane < count ? lanes[lane].site : "exist");
    void *operands[WARP];
    for (int lane = 0; lane < WARP; lane++) operands[lane] = lanes[lane].operands;
    thread = first;
    lanes[waiting].operation(lanes[waiting].site, operands);
  }
}

static void run_block(int count) {
  block_began = epoch + 1;
  do {
    epoch++;
    for (int first = 0; first < count; first += WARP)
      run_warp(first, count - first < WARP ? count - first : WARP);
    for (int other = 1; other < count; other++)
      if (fibers[other].state != fibers[0].state ||
          (fibers[0].state != DONE && fibers[other].site != fibers[0].site))
        emulated_fail("divergent barrier: thread 0 is at %s, but thread %d at %s", fibers[0].site, other,
             fibers[other].site);
  } while (fibers[0].state != DONE);
}

static void forget(allocation *each) {
  for (int size = 0; size < 4; size++) free(each->shadows[size]), each->shadows[size] = NULL;
}

bool emulated_launch(kernel *code, const char *name, const unsigned sizes[6], void **parameters) {
  const int count = sizes[3] * sizes[4] * sizes[5];
  launch.code = code, launch.name = name, launch.parameters = parameters;
  memcpy(launch.blocks, sizes, sizeof launch.blocks);
  memcpy(launch.threads, sizes + 3, sizeof launch.threads);
  if (_setjmp(failure)) {
    started = 0; /* They are in the middle of this launch. */
    return false;
  }
  if (epoch > INT32_MAX) {
    for (allocation *each = emulated_allocations; each; each = each->next) forget(each);
    forget(&shared), epoch = 0;
  }
  start_fibers(count);
  launch_began = epoch + 1;
  for (launch.block[2] = 0; launch.block[2] < sizes[2]; launch.block[2]++)
    for (launch.block[1] = 0; launch.block[1] < sizes[1]; launch.block[1]++)
      for (launch.block[0] = 0; launch.block[0] < sizes[0]; launch.block[0]++) run_block(count);
  return true;
}

/* Memory */

static allocation *holding(const char *data) {
  static allocation *recent[64];
  static uint32_t known_since[64];
  if ((uintptr_t)(data - shared_data) < SHARED_BYTES) return &shared;
  const int at = (uintptr_t)data * 0x9e3779b97f4a7c15 >> 58;
  allocation *each = known_since[at] == launch_began ? recent[at] : NULL;
  if (each && (uint64_t)(data - each->data) < (uint64_t)each->bytes) return each;
  for (each = emulated_allocations; each; each = each->next)
    if ((uint64_t)(data - each->data) < (uint64_t)each->bytes) break;
  known_since[at] = launch_began;
  return recent[at] = each; /* None is a thread's stack, or another model's array. */
}

static _Noreturn void race(const char *site, int64_t index, bool writes, uint32_t when, int who,
                           bool wrote) {
  char other[32] = "another block";
  if (when >= block_began)
    snprintf(other, sizeof other, who == SEVERAL ? "another thread" : "thread %d", who);
  emulated_fail("race: thread %d %s element %ld of %s, which %s has %s with no barrier between", thread,
       writes ? "writes" : "reads", (long)index, site, other, wrote ? "written" : "read");
}

static inline __attribute__((always_inline)) void touch(const char *site, const char *data,
                                                        int64_t index, int64_t count,
                                                        int64_t length, int64_t size,
                                                        int64_t alignment, bool writes) {
  if (index < 0 || index > length - count)
    emulated_fail("out of range: thread %d %s element %ld of %s, which has %ld", thread,
         writes ? "writes" : "reads", (long)(index < 0 ? index : index + count - 1), site,
         (long)length);
  const char *first = data + index * size;
  if ((uintptr_t)first & (alignment - 1))
    emulated_fail("misaligned: thread %d touches %ld bytes of %s at once", thread, (long)alignment, site);
  allocation *whole = holding(data);
  if (!whole) return;
  if (first + count * size > whole->data + whole->bytes)
    emulated_fail("out of range: element %ld of %s lies beyond its allocation", (long)index, site);
  const int shift = __builtin_ctzll(size);
  const bool is_shared = whole == &shared;
  history **shadow = &whole->shadows[shift];
  if (whole->is_uploaded && !writes) return;
  whole->is_uploaded = false;
  if (!*shadow && !(*shadow = calloc((whole->bytes >> shift) + 1, sizeof **shadow)))
    emulated_fail("the emulator has no memory to check for races");
  const uint32_t since = is_shared ? block_began : launch_began;
#define MEETS(when, who) ((when) >= since && ((when) < block_began || ((when) == epoch && (who) != thread)))
  history *cell = *shadow + ((first - whole->data) >> shift);
  for (int64_t at = index; at < index + count; at++, cell++) {
    if (MEETS(cell->written, cell->writer)) race(site, at, writes, cell->written, cell->writer, true);
    if (writes) {
      if (MEETS(cell->read, cell->reader)) race(site, at, true, cell->read, cell->reader, false);
      cell->written = epoch, cell->writer = thread;
    } else if (is_shared && cell->written < block_began) {
      emulated_fail("race: thread %d reads element %ld of %s before any thread has written it", thread,
           (long)at, site);
    } else if (cell->read < since || cell->read >= block_began) { /* Another block's is kept. */
      cell->reader = cell->read == epoch && cell->reader != thread ? SEVERAL : thread;
      cell->read = epoch;
    }
  }
}

/* What kernels call */

void dlcomp_emulated_read(const char *site, const char *data, int64_t index, int64_t count,
                          int64_t length, int64_t size, int64_t alignment) {
  touch(site, data, index, count, length, size, alignment, false);
}

void dlcomp_emulated_write(const char *site, const char *data, int64_t index, int64_t count,
                           int64_t length, int64_t size, int64_t alignment) {
  touch(site, data, index, count, length, size, alignment, true);
}

void *dlcomp_emulated_shared(int64_t offset) { return shared_data + offset; }

/* Three axes each of the thread, the block, the size of a block, and that of the grid. */
int64_t dlcomp_emulated_position(int64_t which) {
  const unsigned *size = launch.threads, axis = which % 3;
  if (which >= 3) return (which < 6 ? launch.block : which < 9 ? size : launch.blocks)[axis];
  return thread / (axis == 0 ? 1 : axis == 1 ? size[0] : size[0] * size[1]) % size[axis];
}

void dlcomp_emulated_barrier(const char *site) { suspend(AT_BARRIER, site); }
