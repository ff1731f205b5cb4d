/* What a host needs to run a compiled model. */
#pragma once

#include <stdbool.h>

#include "abi.h"

typedef struct {
  dlcomp_entry *entry;
  const void *weights;
  int64_t output_count;
  int64_t memory_limit; /* the most bytes that one run may hold */
  int threads;
  _Atomic int64_t repeatable_draws; /* starts at 0 */
} dlcomp_model;

typedef struct {
  void *data; /* after a successful run, the caller's to pass to dlcomp_free_output */
  int64_t element_bytes, rank, shape[DLCOMP_MAX_RANK];
} dlcomp_output;

typedef enum { DLCOMP_OK, DLCOMP_FAILED, DLCOMP_OUT_OF_MEMORY, DLCOMP_INTERRUPTED } dlcomp_status;

typedef struct {
  dlcomp_status status;
  int64_t site; /* -1 if there is none */
  int64_t count, values[DLCOMP_MAX_RANK]; /* when out of memory, the sizes that were asked for */
} dlcomp_fault;

/* Asked now and then during a model's loops; true stops the run. */
typedef bool dlcomp_should_stop(void *host);

/* A context serves one run at a time and must not outlive `model`. `should_stop` may be NULL. */
dlcomp_context *dlcomp_context_new(dlcomp_model *model, dlcomp_should_stop *, void *host);
void dlcomp_context_free(dlcomp_context *);

/* Returns NULL on success, else a fault that is valid until the context's next run. */
const dlcomp_fault *dlcomp_run(dlcomp_context *, const dlcomp_input *, dlcomp_output *);
void dlcomp_free_output(void *data);
