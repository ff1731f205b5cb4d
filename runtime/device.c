#include "device.h"

#include "launches.h"

enum { NO_SITE = -1, INVALID_VALUE = 1, OUT_OF_MEMORY = 2 }; /* the last two are CUDA's numbers */

enum { BLAS_F32, BLAS_F64, BLAS_COMPUTE_F32 = 68, BLAS_COMPUTE_F64 = 70, BLAS_ANY_ALGORITHM = -1 };

static dlcomp_device *device_of(dlcomp_context *context) { return dlcomp_context_device(context); }

static void check(dlcomp_context *context, int error) {
  if (!error) return;
  device_of(context)->error = error;
  dlcomp_rt_fail(context, NO_SITE, 0, NULL);
}

/* For all but launches, which must come first. */
static void *stream(dlcomp_context *context) {
  check(context, dlcomp_launches_flush(context));
  return device_of(context)->stream;
}

static void drop(dlcomp_context *context, dlcomp_device_block *block) {
  dlcomp_device *device = device_of(context);
  if (!block->address) return;
  check(context, device->synchronize(stream(context))); /* A kernel may still be using it. */
  uint64_t address = block->address;
  *block = (dlcomp_device_block){0};
  check(context, device->free(address));
}

/* A block that grows starts afresh. If memory is short, the idle ones make room. */
static uint64_t reserve(dlcomp_context *context, dlcomp_device_block *block, int64_t bytes) {
  dlcomp_device *device = device_of(context);
  device->wanted_bytes = bytes;
  check(context, bytes < 0 ? OUT_OF_MEMORY : 0);
  if (block->address && block->bytes >= bytes) return block->address;
  drop(context, block);
  uint64_t address = 0;
  bytes = bytes ? bytes : 1;
  int error = device->allocate(&address, bytes);
  if (error == OUT_OF_MEMORY) {
    for (int64_t i = 0; i < device->block_count; i++)
      if (!device->blocks[i].references) drop(context, &device->blocks[i]);
    error = device->allocate(&address, bytes);
  }
  check(context, error);
  *block = (dlcomp_device_block){address, bytes, 0};
  return address;
}

void dlcomp_device_restart(dlcomp_device *device) {
  device->error = device->blas_error = 0;
  for (int64_t i = 0; i < device->block_count; i++) device->blocks[i].references = 0;
  dlcomp_launches_restart(device);
}

uint64_t dlcomp_gpu_weights(dlcomp_context *context) { return device_of(context)->weights; }

uint64_t dlcomp_gpu_workspace(dlcomp_context *context, int64_t bytes) {
  return reserve(context, &device_of(context)->workspace, bytes);
}

uint64_t dlcomp_gpu_scratch(dlcomp_context *context, int64_t bytes, int64_t unused) {
  (void)unused;
  return reserve(context, &device_of(context)->scratch, bytes);
}

/* The smallest idle block that is large enough; else any idle one, which grows; else a new one. */
uint64_t dlcomp_gpu_alloc(dlcomp_context *context, int64_t site, int64_t element_bytes,
                          int64_t rank, const int64_t *sizes) {
  (void)site;
  dlcomp_device *device = device_of(context);
  const int64_t bytes = dlcomp_byte_count(element_bytes, rank, sizes);
  dlcomp_device_block *best = NULL;
  for (dlcomp_device_block *x = device->blocks; x < device->blocks + device->block_count; x++) {
    if (x->references) continue;
    if (!best || (best->bytes < bytes ? x->bytes > best->bytes
                                      : x->bytes >= bytes && x->bytes < best->bytes))
      best = x;
  }
  device->wanted_bytes = bytes;
  check(context, !best && device->block_count == DLCOMP_DEVICE_BLOCKS ? OUT_OF_MEMORY : 0);
  if (!best) best = &device->blocks[device->block_count++];
  reserve(context, best, bytes);
  best->references = 1;
  return best->address;
}

uint64_t dlcomp_gpu_destination(dlcomp_context *context, int64_t index, int64_t element_bytes,
                                int64_t rank, const int64_t *sizes) {
  const int64_t bytes = dlcomp_byte_count(element_bytes, rank, sizes);
  return reserve(context, &device_of(context)->results[index], bytes);
}

static void count(dlcomp_context *context, uint64_t block, int change) {
  dlcomp_device *device = device_of(context);
  for (int64_t i = 0; block && i < device->block_count; i++)
    if (device->blocks[i].address == block) device->blocks[i].references += change;
}

void dlcomp_gpu_retain(dlcomp_context *context, uint64_t block) { count(context, block, 1); }
void dlcomp_gpu_release(dlcomp_context *context, uint64_t block) { count(context, block, -1); }

void dlcomp_gpu_output(dlcomp_context *context, int64_t index, uint64_t block, uint64_t data,
                       int64_t element_bytes, int64_t rank, const int64_t *sizes) {
  (void)block;
  check(context, dlcomp_launches_flush(context));
  dlcomp_output *output = &device_of(context)->outputs[index];
  *output = (dlcomp_output){.data = (void *)data, .element_bytes = element_bytes, .rank = rank};
  for (int64_t axis = 0; axis < rank && axis < DLCOMP_MAX_RANK; axis++)
    output->shape[axis] = sizes[axis];
}

void dlcomp_gpu_launch(dlcomp_context *context, int64_t kernel, int64_t count, int64_t *words) {
  dlcomp_rt_poll(context);
  if (words[0] <= 0 || words[1] <= 0 || words[2] <= 0) return;
  check(context, words[0] > INT32_MAX ? INVALID_VALUE : 0);
  check(context, dlcomp_launches_add(context, kernel, count, words));
}

void dlcomp_gpu_copy(dlcomp_context *context, uint64_t to, uint64_t from, int64_t bytes) {
  dlcomp_device *device = device_of(context);
  if (bytes && to != from) check(context, device->copy(to, from, bytes, stream(context)));
}

/* cuBLAS has matrices column by column, so it is asked for the transposed product. */
void dlcomp_gpu_gemm(dlcomp_context *context, int64_t element_bytes, int64_t is_lhs_transposed,
                     int64_t is_rhs_transposed, int64_t batch, int64_t m, int64_t n, int64_t k,
                     uint64_t lhs, uint64_t rhs, uint64_t out) {
  dlcomp_device *device = device_of(context);
  dlcomp_rt_poll(context);
  if (!batch || !m || !n) return;
  check(context, dlcomp_launches_flush(context));
  if (!k) {
    check(context, device->clear(out, 0, batch * m * n * element_bytes, device->stream));
    return;
  }
  const int is_wide = element_bytes == 8, type = is_wide ? BLAS_F64 : BLAS_F32;
  const void *one = is_wide ? (void *)&(double){1} : &(float){1}, *zero = &(int64_t){0};
  device->blas_error = device->gemm(
      device->blas, is_rhs_transposed, is_lhs_transposed, n, m, k, one, rhs, type,
      is_rhs_transposed ? k : n, k * n, lhs, type, is_lhs_transposed ? m : k, m * k, zero, out, type,
      n, m * n, batch, is_wide ? BLAS_COMPUTE_F64 : BLAS_COMPUTE_F32, BLAS_ANY_ALGORITHM);
  if (device->blas_error) dlcomp_rt_fail(context, NO_SITE, 0, NULL);
}

void dlcomp_gpu_read(dlcomp_context *context, void *to, uint64_t from, int64_t bytes) {
  dlcomp_device *device = device_of(context);
  check(context, device->download(to, from, bytes, stream(context)));
  check(context, device->synchronize(device->stream));
}

void dlcomp_gpu_write(dlcomp_context *context, uint64_t to, const void *from, int64_t bytes) {
  dlcomp_device *device = device_of(context);
  check(context, device->upload(to, from, bytes, stream(context)));
  check(context, device->synchronize(device->stream));
}
