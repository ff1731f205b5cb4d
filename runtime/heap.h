/* A context's memory: two areas that only grow, and reference-counted blocks kept for reuse. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct dlcomp_link {
  struct dlcomp_link *previous, *next;
} dlcomp_link;

typedef struct {
  dlcomp_link ring; /* the newest block comes first */
  int64_t count, bytes;
} dlcomp_blocks;

typedef struct {
  void *data;
  int64_t bytes;
} dlcomp_area;

typedef struct {
  dlcomp_blocks live, idle;
  int64_t peak_live_bytes, limit;
  dlcomp_area workspace, scratch;
  bool is_frugal; /* keeps no block for reuse */
} dlcomp_heap;

void dlcomp_heap_init(dlcomp_heap *, int64_t limit);

/* Both return NULL if `bytes` is negative or cannot be had. An area that grows starts afresh. */
void *dlcomp_heap_reserve(dlcomp_heap *, dlcomp_area *, int64_t bytes);
void *dlcomp_heap_alloc(dlcomp_heap *, int64_t bytes);

void dlcomp_heap_retain(void *data);
void dlcomp_heap_release(dlcomp_heap *, void *data);

/* Promises a block to the caller of the run, who wants its first `bytes`. False if it is promised
 * already, or is far larger than that. */
bool dlcomp_heap_give(void *data, int64_t bytes);
void dlcomp_heap_free_given(void *data);

/* Releases every live block, except that the promised ones leave the heap if `deliver` is set. */
void dlcomp_heap_end_run(dlcomp_heap *, bool deliver);

/* Between runs, frees all that the heap holds. */
void dlcomp_heap_trim(dlcomp_heap *);

/* The same, for good, and frees the outputs that were kept for reuse too. */
void dlcomp_heap_destroy(dlcomp_heap *);
