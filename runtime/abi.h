/* What generated code defines and calls. docs/internals/runtime.md has the full contract. */
#pragma once

#include <stdint.h>

#ifndef DLCOMP_EXPORT
#define DLCOMP_EXPORT __attribute__((visibility("default")))
#endif

enum { DLCOMP_ALIGNMENT = 64, DLCOMP_MAX_RANK = 64 };

typedef struct dlcomp_context dlcomp_context;

typedef struct {
  const void *data; /* C-contiguous, aligned to its element */
  const int64_t *shape;
} dlcomp_input;

typedef void dlcomp_entry(dlcomp_context *, const dlcomp_input *inputs);
/* `thread` is below the model's count of threads. Calls that run at once never share one. */
typedef void dlcomp_task(void *closure, int64_t begin, int64_t end, int64_t thread);

DLCOMP_EXPORT dlcomp_entry dlcomp_main;

/* As dlcomp_rt_poll, for a task. If the run is stopped, the task is left. */
DLCOMP_EXPORT void dlcomp_rt_poll_task(void);

/* These may be called only on the thread that runs dlcomp_main, never from a task. */
DLCOMP_EXPORT const void *dlcomp_rt_weights(dlcomp_context *);
DLCOMP_EXPORT int64_t dlcomp_rt_measure(dlcomp_context *, int64_t element_bytes, int64_t rank,
                                        const int64_t *sizes);
DLCOMP_EXPORT void *dlcomp_rt_workspace(dlcomp_context *, int64_t bytes);
DLCOMP_EXPORT void *dlcomp_rt_scratch(dlcomp_context *, int64_t shared_bytes,
                                      int64_t bytes_per_thread);
DLCOMP_EXPORT void *dlcomp_rt_alloc(dlcomp_context *, int64_t site, int64_t element_bytes,
                                    int64_t rank, const int64_t *sizes);
DLCOMP_EXPORT void *dlcomp_rt_destination(dlcomp_context *, int64_t output, int64_t element_bytes,
                                          int64_t rank, const int64_t *sizes);
DLCOMP_EXPORT void dlcomp_rt_retain(dlcomp_context *, void *block);
DLCOMP_EXPORT void dlcomp_rt_release(dlcomp_context *, void *block);
DLCOMP_EXPORT void dlcomp_rt_done_with(dlcomp_context *, int64_t input);
DLCOMP_EXPORT void dlcomp_rt_parallel(dlcomp_context *, dlcomp_task *, void *closure,
                                      int64_t count);
DLCOMP_EXPORT void dlcomp_rt_copy(dlcomp_context *, void *to, const void *from, int64_t bytes);
DLCOMP_EXPORT _Noreturn void dlcomp_rt_fail(dlcomp_context *, int64_t site, int64_t count,
                                            const int64_t *values);
DLCOMP_EXPORT void dlcomp_rt_poll(dlcomp_context *);
DLCOMP_EXPORT void dlcomp_rt_offload(dlcomp_context *, int64_t count, const int64_t *words);
DLCOMP_EXPORT void dlcomp_rt_note(dlcomp_context *, int64_t value);
DLCOMP_EXPORT int64_t dlcomp_rt_draw(dlcomp_context *, int64_t repeatable);
DLCOMP_EXPORT void dlcomp_rt_output(dlcomp_context *, int64_t index, void *block, const void *data,
                                    int64_t element_bytes, int64_t rank, const int64_t *sizes);
