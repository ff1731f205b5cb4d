#include "heap.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "abi.h"

enum {
  HUGE_PAGE = 2 << 20,
  MAX_IDLE_BLOCKS = 256,
  MAX_IDLE_PER_PEAK = 4, /* idle bytes, as a multiple of the most that were ever live */
  MAX_CAPACITY_PER_OUTPUT = 4, /* so that a small slice does not keep a large block alive */
  SMALLEST_SPARE = 128 << 10,  /* malloc keeps smaller blocks by itself */
  MAX_SPARE_BYTES = 128 << 20,
};

/* Sits right before the data. */
typedef struct {
  _Alignas(DLCOMP_ALIGNMENT) dlcomp_link link;
  int64_t capacity, references;
  bool given, reusable;
} header;

/* Outputs that their owners have dropped, for any heap to reuse: fresh pages would each fault.
 * Whoever finds the list busy goes without it, so no thread waits, not even after a fork. */
static struct {
  atomic_flag busy;
  atomic_int heaps;
  dlcomp_blocks blocks;
} spare = {ATOMIC_FLAG_INIT, 0, {.ring = {&spare.blocks.ring, &spare.blocks.ring}}};

static header *header_of(void *data) { return (header *)data - 1; }

static void push(dlcomp_blocks *list, header *block) {
  block->link = (dlcomp_link){&list->ring, list->ring.next};
  list->ring.next = list->ring.next->previous = &block->link;
  list->count++;
  list->bytes += block->capacity;
}

static header *take(dlcomp_blocks *list, dlcomp_link *link) {
  header *block = (header *)link;
  link->previous->next = link->next;
  link->next->previous = link->previous;
  list->count--;
  list->bytes -= block->capacity;
  return block;
}

static void shrink(dlcomp_blocks *idle, int64_t count, int64_t bytes) {
  while (idle->count > count || idle->bytes > bytes) free(take(idle, idle->ring.previous));
}

static void recycle(dlcomp_heap *heap, header *block) {
  push(&heap->idle, block);
  int64_t most = heap->is_frugal ? 0 : MAX_IDLE_BLOCKS;
  shrink(&heap->idle, most, MAX_IDLE_PER_PEAK * heap->peak_live_bytes);
}

/* Rounds up by at most an eighth, so that a value that grows slowly can reuse its blocks. */
static int64_t capacity_for(int64_t bytes) {
  int64_t step = DLCOMP_ALIGNMENT;
  while (step * 16 <= bytes) step *= 2;
  return bytes ? (bytes + step - 1) / step * step : step;
}

static int64_t room(const dlcomp_heap *heap) {
  return heap->limit - heap->live.bytes - heap->workspace.bytes - heap->scratch.bytes;
}

/* The kernel would grant far more than it has and kill the process later, so keep count here. */
static void *allocate(dlcomp_heap *heap, int64_t alignment, int64_t bytes) {
  if (bytes > room(heap)) return NULL;
  shrink(&heap->idle, MAX_IDLE_BLOCKS, room(heap) - bytes);
  void *memory;
  if (posix_memalign(&memory, alignment, bytes)) return NULL;
#ifdef MADV_HUGEPAGE
  /* Of the huge pages that lie wholly inside: each takes one fault in the place of 512. */
  uintptr_t first = ((uintptr_t)memory + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
  uintptr_t end = ((uintptr_t)memory + bytes) / HUGE_PAGE * HUGE_PAGE;
  if (first < end) madvise((void *)first, end - first, MADV_HUGEPAGE);
#endif
  return memory;
}

void dlcomp_heap_init(dlcomp_heap *heap, int64_t limit) {
  *heap = (dlcomp_heap){.live.ring = {&heap->live.ring, &heap->live.ring},
                        .idle.ring = {&heap->idle.ring, &heap->idle.ring},
                        .limit = limit};
  atomic_fetch_add(&spare.heaps, 1);
}

static void free_area(dlcomp_area *area) {
  free(area->data);
  *area = (dlcomp_area){0};
}

void *dlcomp_heap_reserve(dlcomp_heap *heap, dlcomp_area *area, int64_t bytes) {
  if (bytes < 0 || bytes > heap->limit) return NULL;
  if (area->data && bytes <= area->bytes) return area->data;
  free_area(area);
  int64_t alignment = bytes >= HUGE_PAGE / 2 ? HUGE_PAGE : DLCOMP_ALIGNMENT;
  bytes = (capacity_for(bytes) + alignment - 1) / alignment * alignment;
  if (!(area->data = allocate(heap, alignment, bytes))) return NULL;
  area->bytes = bytes;
  return area->data;
}

/* The newest idle block that fits is the likeliest to be in the cache still. */
static header *reuse(dlcomp_blocks *idle, int64_t capacity) {
  for (dlcomp_link *link = idle->ring.next; link != &idle->ring; link = link->next) {
    int64_t has = ((header *)link)->capacity;
    if (has >= capacity && has <= 2 * capacity) return take(idle, link);
  }
  return NULL;
}

void *dlcomp_heap_alloc(dlcomp_heap *heap, int64_t bytes) {
  if (bytes < 0 || bytes > heap->limit) return NULL;
  int64_t capacity = capacity_for(bytes);
  header *block = reuse(&heap->idle, capacity);
  bool may_be_spare = capacity >= SMALLEST_SPARE && 2 * capacity <= room(heap);
  if (!block && may_be_spare && !atomic_flag_test_and_set(&spare.busy)) {
    block = reuse(&spare.blocks, capacity);
    atomic_flag_clear(&spare.busy);
  }
  if (block) capacity = block->capacity;
  else if (!(block = allocate(heap, DLCOMP_ALIGNMENT, sizeof *block + capacity))) return NULL;
  *block = (header){.capacity = capacity, .references = 1};
  push(&heap->live, block);
  if (heap->live.bytes > heap->peak_live_bytes) heap->peak_live_bytes = heap->live.bytes;
  return block + 1;
}

void dlcomp_heap_retain(void *data) { header_of(data)->references++; }

void dlcomp_heap_release(dlcomp_heap *heap, void *data) {
  header *block = header_of(data);
  if (--block->references == 0 && !block->given) recycle(heap, take(&heap->live, &block->link));
}

bool dlcomp_heap_give(void *data, int64_t bytes) {
  header *block = header_of(data);
  if (block->given || block->capacity > MAX_CAPACITY_PER_OUTPUT * capacity_for(bytes)) return false;
  return block->given = true;
}

void dlcomp_heap_free_given(void *data) {
  if (!data) return;
  header *block = header_of(data);
  if (!block->reusable || atomic_flag_test_and_set(&spare.busy)) {
    free(block);
    return;
  }
  push(&spare.blocks, block);
  shrink(&spare.blocks, MAX_IDLE_BLOCKS, atomic_load(&spare.heaps) ? MAX_SPARE_BYTES : 0);
  atomic_flag_clear(&spare.busy);
}

void dlcomp_heap_end_run(dlcomp_heap *heap, bool deliver) {
  while (heap->live.count) {
    header *block = take(&heap->live, heap->live.ring.previous);
    block->reusable = !heap->is_frugal && block->capacity >= SMALLEST_SPARE;
    if (!(deliver && block->given)) recycle(heap, block);
  }
}

void dlcomp_heap_trim(dlcomp_heap *heap) {
  shrink(&heap->idle, 0, 0);
  free_area(&heap->workspace);
  free_area(&heap->scratch);
  heap->peak_live_bytes = 0;
}

void dlcomp_heap_destroy(dlcomp_heap *heap) {
  dlcomp_heap_trim(heap);
  atomic_fetch_sub(&spare.heaps, 1);
  if (atomic_flag_test_and_set(&spare.busy)) return;
  shrink(&spare.blocks, 0, 0);
  atomic_flag_clear(&spare.busy);
}
