/* What a host needs to run a compiled model. */
#pragma once

#include "abi.h"
#include "pool.h"
#include "types.h"

typedef struct {
  dlcomp_entry *entry;
  const void *weights;
  int64_t output_count;
  int64_t memory_limit; /* the most bytes that one run may hold */
  int threads;
  bool is_frugal; /* keeps no memory between runs, since the host needs it meanwhile */
  const dlcomp_team *team; /* may be NULL */
  void (*done_with)(void *host, int64_t input); /* may be NULL */
  /* May be NULL. If it gives true, it has failed and told the host why. */
  bool (*offload)(void *host, int64_t count, const int64_t *words);
  _Atomic int64_t repeatable_draws; /* starts at 0 */
} dlcomp_model;

typedef struct {
  void *data; /* after a successful run, its destination or else for dlcomp_free_output */
  int64_t element_bytes, rank, shape[DLCOMP_MAX_RANK];
} dlcomp_output;

/* The caller's memory for an output, which no input or other destination overlaps. */
typedef struct {
  void *data; /* may be NULL */
  int64_t bytes;
} dlcomp_destination;

typedef struct {
  dlcomp_status status;
  int64_t site; /* -1 if there is none */
  int64_t count, values[DLCOMP_MAX_RANK]; /* when out of memory, the sizes that were asked for */
} dlcomp_fault;

/* What code that was compiled to be timed has noted, and when. */
typedef struct {
  int64_t value, nanoseconds;
} dlcomp_note;
enum { DLCOMP_MAX_NOTES = 1 << 20 };

/* A context serves one run at a time and must not outlive `model`. `should_stop` may be NULL. */
dlcomp_context *dlcomp_context_new(dlcomp_model *model, dlcomp_should_stop *, void *host);
void dlcomp_context_free(dlcomp_context *);

/* Returns NULL on success, else a fault that is valid until the context's next run. */
const dlcomp_fault *dlcomp_run(dlcomp_context *, const dlcomp_input *, dlcomp_output *);
void dlcomp_free_output(void *data);

/* NULL, or one for each output of the next runs. A run that fails may have written to them. */
void dlcomp_context_set_destinations(dlcomp_context *, const dlcomp_destination *);

/* For a model whose buffers are on a GPU: the dlcomp_device of its next run, and its memory. */
void dlcomp_context_set_device(dlcomp_context *, void *device, int64_t memory_bytes);
void *dlcomp_context_device(const dlcomp_context *);

/* Those of the context's last run. */
const dlcomp_note *dlcomp_notes(const dlcomp_context *, int64_t *count);

/* Negative if a size is negative or the sizes other than 0 overflow, as NumPy has it. */
int64_t dlcomp_byte_count(int64_t element_bytes, int64_t rank, const int64_t *sizes);
