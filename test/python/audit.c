/* Stands between a model and the runtime's allocator. It counts, and spoils memory that is new or
 * released, so that a read of either shows in the results. */
#include <string.h>

#include "../../runtime/abi.h"

enum { MOST_BLOCKS = 4096, SPOILED = 0xFF };

static struct { void *data; int64_t bytes, references, is_output; } blocks[MOST_BLOCKS];
static int64_t count;

int64_t allocations, most_blocks, misuses, workspace_bytes;

void reset(void) { count = allocations = most_blocks = misuses = workspace_bytes = 0; }

int64_t leaks(void) {
  int64_t found = 0;
  for (int64_t i = 0; i < count; i++) found += !blocks[i].is_output;
  return found;
}

static int64_t find(void *data) {
  for (int64_t i = 0; i < count; i++)
    if (blocks[i].data == data) return i;
  misuses += data != 0;
  return -1;
}

void *__wrap_dlcomp_rt_workspace(dlcomp_context *context, int64_t bytes) {
  return memset(dlcomp_rt_workspace(context, workspace_bytes = bytes), SPOILED, bytes);
}

void *__wrap_dlcomp_rt_scratch(dlcomp_context *context, int64_t shared, int64_t per_thread) {
  return memset(dlcomp_rt_scratch(context, shared, per_thread), SPOILED, shared + per_thread);
}

void *__wrap_dlcomp_rt_alloc(dlcomp_context *context, int64_t site, int64_t bytes, int64_t rank,
                             const int64_t *sizes) {
  void *data = dlcomp_rt_alloc(context, site, bytes, rank, sizes);
  for (int64_t axis = 0; axis < rank; axis++) bytes *= sizes[axis];
  allocations++;
  if (count < MOST_BLOCKS) blocks[count++] = (__typeof__(*blocks)){data, bytes, 1, 0};
  if (count > most_blocks) most_blocks = count;
  return memset(data, SPOILED, bytes);
}

void __wrap_dlcomp_rt_retain(dlcomp_context *context, void *data) {
  int64_t i = find(data);
  if (i < 0) return;
  blocks[i].references++;
  dlcomp_rt_retain(context, data);
}

void __wrap_dlcomp_rt_release(dlcomp_context *context, void *data) {
  int64_t i = find(data);
  if (i < 0) return;
  if (--blocks[i].references == 0) {
    memset(data, SPOILED, blocks[i].bytes);
    blocks[i] = blocks[--count];
  }
  dlcomp_rt_release(context, data);
}

void __wrap_dlcomp_rt_output(dlcomp_context *context, int64_t index, void *block, const void *data,
                             int64_t element_bytes, int64_t rank, const int64_t *sizes) {
  int64_t i = find(block);
  if (i >= 0) blocks[i].is_output = 1;
  dlcomp_rt_output(context, index, block, data, element_bytes, rank, sizes);
}
