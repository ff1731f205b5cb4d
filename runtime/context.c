/* One run of a model: its entry, its ways out, and the calls that it makes in between. */
#include "context.h"

#include <fenv.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "clock.h"
#include "heap.h"

enum { NO_SITE = -1 };

struct dlcomp_context {
  dlcomp_model *model;
  dlcomp_watch watch;
  void *device;
  int64_t largest_buffer; /* the bytes of the memory that buffers are in */
  dlcomp_heap heap;
  dlcomp_output *outputs;
  const dlcomp_destination *destinations;
  dlcomp_note *notes;
  int64_t note_count;
  dlcomp_fault fault;
  jmp_buf exit;
};

dlcomp_context *dlcomp_context_new(dlcomp_model *model, dlcomp_should_stop *should_stop,
                                   void *host) {
  dlcomp_context *context = malloc(sizeof *context);
  if (!context) return NULL;
  *context = (dlcomp_context){.model = model,
                              .watch = {.should_stop = should_stop, .host = host},
                              .largest_buffer = model->memory_limit};
  dlcomp_heap_init(&context->heap, model->memory_limit);
  return context;
}

void dlcomp_context_free(dlcomp_context *context) {
  dlcomp_heap_destroy(&context->heap);
  free(context->notes);
  free(context);
}

const dlcomp_fault *dlcomp_run(dlcomp_context *context, const dlcomp_input *inputs,
                               dlcomp_output *outputs) {
  const dlcomp_model *model = context->model;
  for (int64_t i = 0; i < model->output_count; i++) outputs[i].data = NULL;
  context->outputs = outputs;
  context->heap.is_frugal = model->is_frugal;
  context->watch.last_asked_us = context->note_count = 0;
  atomic_store_explicit(&context->watch.stopped, false, memory_order_relaxed);
  context->fault.status = DLCOMP_OK;

  /* Every thread computes in the default mode, so it does not matter which one gets a task. */
  fenv_t callers_mode;
  fegetenv(&callers_mode);
  fesetenv(FE_DFL_ENV);
  if (!setjmp(context->exit)) model->entry(context, inputs);
  fesetenv(&callers_mode);
  if (model->threads > 1) dlcomp_pool_rest();

  bool done = context->fault.status == DLCOMP_OK;
  dlcomp_heap_end_run(&context->heap, done);
  /* A run that never finished says nothing about what the next one will need. */
  bool is_cut_short = !done && context->fault.status != DLCOMP_FAILED;
  if (is_cut_short || model->is_frugal) dlcomp_heap_trim(&context->heap);
  return done ? NULL : &context->fault;
}

void dlcomp_free_output(void *data) { dlcomp_heap_free_given(data); }

void dlcomp_context_set_destinations(dlcomp_context *context, const dlcomp_destination *each) {
  context->destinations = each;
}

void dlcomp_context_set_device(dlcomp_context *context, void *device, int64_t memory_bytes) {
  context->device = device;
  context->largest_buffer = memory_bytes;
}

void *dlcomp_context_device(const dlcomp_context *context) { return context->device; }

const dlcomp_note *dlcomp_notes(const dlcomp_context *context, int64_t *count) {
  *count = context->note_count;
  return context->notes;
}

static _Noreturn void stop(dlcomp_context *context, dlcomp_status status, int64_t site,
                           int64_t count, const int64_t *values) {
  if (count > DLCOMP_MAX_RANK) count = DLCOMP_MAX_RANK;
  context->fault = (dlcomp_fault){.status = status, .site = site, .count = count};
  for (int64_t i = 0; i < count; i++) context->fault.values[i] = values[i];
  longjmp(context->exit, 1);
}

int64_t dlcomp_byte_count(int64_t element_bytes, int64_t rank, const int64_t *sizes) {
  int64_t bytes = element_bytes;
  bool empty = false;
  for (int64_t axis = 0; axis < rank; axis++) {
    if (sizes[axis] == 0) empty = true;
    else if (sizes[axis] < 0 || __builtin_mul_overflow(bytes, sizes[axis], &bytes)) return -1;
  }
  return empty ? 0 : bytes;
}

const void *dlcomp_rt_weights(dlcomp_context *context) { return context->model->weights; }

int64_t dlcomp_rt_measure(dlcomp_context *context, int64_t element_bytes, int64_t rank,
                          const int64_t *sizes) {
  int64_t bytes = dlcomp_byte_count(element_bytes, rank, sizes);
  if (bytes < 0 || bytes > context->largest_buffer) return -1;
  return (bytes + DLCOMP_ALIGNMENT - 1) / DLCOMP_ALIGNMENT * DLCOMP_ALIGNMENT;
}

static void *reserve(dlcomp_context *context, dlcomp_area *area, int64_t bytes) {
  void *data = dlcomp_heap_reserve(&context->heap, area, bytes);
  if (!data) stop(context, DLCOMP_OUT_OF_MEMORY, NO_SITE, 0, NULL);
  return data;
}

void *dlcomp_rt_workspace(dlcomp_context *context, int64_t bytes) {
  return reserve(context, &context->heap.workspace, bytes);
}

void *dlcomp_rt_scratch(dlcomp_context *context, int64_t shared_bytes, int64_t bytes_per_thread) {
  int64_t bytes = dlcomp_byte_count(context->model->threads, 1, &bytes_per_thread);
  if (bytes < 0 || shared_bytes < 0 || __builtin_add_overflow(bytes, shared_bytes, &bytes))
    bytes = -1;
  return reserve(context, &context->heap.scratch, bytes);
}

void *dlcomp_rt_alloc(dlcomp_context *context, int64_t site, int64_t element_bytes, int64_t rank,
                      const int64_t *sizes) {
  void *block = dlcomp_heap_alloc(&context->heap, dlcomp_byte_count(element_bytes, rank, sizes));
  if (!block) stop(context, DLCOMP_OUT_OF_MEMORY, site, rank, sizes);
  return block;
}

void *dlcomp_rt_destination(dlcomp_context *context, int64_t output, int64_t element_bytes,
                            int64_t rank, const int64_t *sizes) {
  if (!context->destinations) return NULL;
  dlcomp_destination offered = context->destinations[output];
  return offered.bytes == dlcomp_byte_count(element_bytes, rank, sizes) ? offered.data : NULL;
}

void dlcomp_rt_retain(dlcomp_context *context, void *block) {
  (void)context;
  if (block) dlcomp_heap_retain(block);
}

void dlcomp_rt_release(dlcomp_context *context, void *block) {
  if (block) dlcomp_heap_release(&context->heap, block);
}

void dlcomp_rt_done_with(dlcomp_context *context, int64_t input) {
  if (context->model->done_with) context->model->done_with(context->watch.host, input);
}

void dlcomp_rt_parallel(dlcomp_context *context, dlcomp_task *task, void *closure, int64_t count) {
  const dlcomp_model *model = context->model;
  if (count > 0) dlcomp_pool_run(model->threads, model->team, &context->watch, task, closure, count);
  if (atomic_load(&context->watch.stopped)) stop(context, DLCOMP_INTERRUPTED, NO_SITE, 0, NULL);
}

enum { COPY_PIECE = 128 << 10 };

typedef struct {
  char *to;
  const char *from;
  int64_t bytes;
} copy;

static void copy_pieces(void *closure, int64_t begin, int64_t end, int64_t thread) {
  (void)thread;
  const copy *whole = closure;
  int64_t first = begin * COPY_PIECE, last = end * COPY_PIECE;
  memcpy(whole->to + first, whole->from + first, (last < whole->bytes ? last : whole->bytes) - first);
}

void dlcomp_rt_copy(dlcomp_context *context, void *to, const void *from, int64_t bytes) {
  copy whole = {to, from, bytes};
  if (bytes > 2 * COPY_PIECE) {
    dlcomp_rt_parallel(context, copy_pieces, &whole, (bytes + COPY_PIECE - 1) / COPY_PIECE);
  } else if (bytes) {
    memcpy(to, from, bytes);
  }
}

void dlcomp_rt_fail(dlcomp_context *context, int64_t site, int64_t count, const int64_t *values) {
  stop(context, DLCOMP_FAILED, site, count, values);
}

void dlcomp_rt_poll(dlcomp_context *context) {
  if (dlcomp_watch_poll(&context->watch)) stop(context, DLCOMP_INTERRUPTED, NO_SITE, 0, NULL);
}

void dlcomp_rt_offload(dlcomp_context *context, int64_t count, const int64_t *words) {
  if (!context->model->offload) stop(context, DLCOMP_FAILED, NO_SITE, 0, NULL);
  if (context->model->offload(context->watch.host, count, words))
    stop(context, DLCOMP_INTERRUPTED, NO_SITE, 0, NULL);
}

void dlcomp_rt_note(dlcomp_context *context, int64_t value) {
  if (!context->notes) context->notes = malloc(DLCOMP_MAX_NOTES * sizeof *context->notes);
  if (context->notes && context->note_count < DLCOMP_MAX_NOTES)
    context->notes[context->note_count++] = (dlcomp_note){value, nanoseconds(CLOCK_MONOTONIC)};
}

int64_t dlcomp_rt_draw(dlcomp_context *context, int64_t repeatable) {
  if (repeatable) return context->model->repeatable_draws++;
  /* From the system each time, so that a forked child does not repeat its parent. */
  int64_t drawn;
  return (getentropy(&drawn, sizeof drawn) ? microseconds(CLOCK_REALTIME) : drawn) & INT64_MAX;
}

void dlcomp_rt_output(dlcomp_context *context, int64_t index, void *block, const void *data,
                      int64_t element_bytes, int64_t rank, const int64_t *sizes) {
  int64_t bytes = dlcomp_byte_count(element_bytes, rank, sizes);
  void *destination = dlcomp_rt_destination(context, index, element_bytes, rank, sizes);
  if (destination && destination == data) {
    block = destination;
  } else if (!block || block != data || !dlcomp_heap_give(block, bytes)) {
    block = dlcomp_rt_alloc(context, NO_SITE, element_bytes, rank, sizes);
    if (bytes) memcpy(block, data, bytes);
    dlcomp_heap_give(block, bytes);
  }
  dlcomp_output *output = &context->outputs[index];
  output->data = block;
  output->element_bytes = element_bytes;
  output->rank = rank;
  for (int64_t axis = 0; axis < rank && axis < DLCOMP_MAX_RANK; axis++)
    output->shape[axis] = sizes[axis];
}
