/* What a model's host code calls when its buffers are on a GPU. docs/internals/gpu.md has the contract. */
#pragma once

#include <stddef.h>

#include "context.h"

typedef struct {
  uint64_t address;
  int64_t bytes, references;
} dlcomp_device_block;

/* CUDA_KERNEL_NODE_PARAMS_v2. */
typedef struct {
  void *function;
  unsigned sizes[6], shared_bytes;
  void **parameters, **extra, *kernel, *context;
} dlcomp_kernel_node;

enum { DLCOMP_DEVICE_BLOCKS = 4096 };

/* One stream of one model. dlcomp.runtime.cuda.model mirrors it, and fills in the first part. */
typedef struct {
  /* Of CUDA's driver API, whose context is current throughout a run. */
  int (*allocate)(uint64_t *address, size_t bytes);
  int (*free)(uint64_t address);
  int (*upload)(uint64_t to, const void *from, size_t bytes, void *stream);
  int (*download)(void *to, uint64_t from, size_t bytes, void *stream);
  int (*copy)(uint64_t to, uint64_t from, size_t bytes, void *stream);
  int (*synchronize)(void *stream);
  int (*create_graph)(void **graph, unsigned flags);
  int (*add_node)(void **node, void *graph, void **after, size_t count, const dlcomp_kernel_node *);
  int (*instantiate)(void **executable, void *graph, unsigned long long flags);
  int (*update_node)(void *executable, void *node, const dlcomp_kernel_node *);
  int (*launch_graph)(void *executable, void *stream);
  int (*destroy_executable)(void *executable);
  int (*destroy_graph)(void *graph);
  int (*launch)(void *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned x,
                unsigned y, unsigned z, unsigned shared_bytes, void *stream, void **parameters,
                void **extra);
  /* If the model uses cuBLAS: cuMemsetD8Async, cublasGemmStridedBatchedEx_64, and its handle. */
  int (*clear)(uint64_t to, unsigned char value, size_t bytes, void *stream);
  int (*gemm)(void *blas, int is_a_transposed, int is_b_transposed, int64_t m, int64_t n, int64_t k,
              const void *alpha, uint64_t a, int a_type, int64_t a_pitch, int64_t a_stride,
              uint64_t b, int b_type, int64_t b_pitch, int64_t b_stride, const void *beta,
              uint64_t c, int c_type, int64_t c_pitch, int64_t c_stride, int64_t batch,
              int arithmetic, int algorithm);
  void *blas, *stream, **kernels;
  const int64_t *shared_bytes; /* that each kernel is launched with */
  uint64_t weights;
  int64_t fewest_in_a_graph; /* of launches */
  dlcomp_output *outputs; /* their data is on the device, and lasts until the next run */

  /* One for each output. Between runs, the caller may take their memory away, or put in other. */
  dlcomp_device_block *results;

  int64_t error, blas_error, wanted_bytes; /* what has stopped a run */
  struct dlcomp_launches *launches;
  dlcomp_device_block workspace, scratch;
  int64_t block_count;
  dlcomp_device_block blocks[DLCOMP_DEVICE_BLOCKS]; /* those without references are for reuse */
} dlcomp_device;

/* Before each run. */
void dlcomp_device_restart(dlcomp_device *);

/* As their namesakes in abi.h. */
DLCOMP_EXPORT uint64_t dlcomp_gpu_weights(dlcomp_context *);
DLCOMP_EXPORT uint64_t dlcomp_gpu_workspace(dlcomp_context *, int64_t bytes);
DLCOMP_EXPORT uint64_t dlcomp_gpu_scratch(dlcomp_context *, int64_t bytes, int64_t unused);
DLCOMP_EXPORT uint64_t dlcomp_gpu_alloc(dlcomp_context *, int64_t site, int64_t element_bytes,
                                        int64_t rank, const int64_t *sizes);
DLCOMP_EXPORT uint64_t dlcomp_gpu_destination(dlcomp_context *, int64_t index, int64_t element_bytes,
                                              int64_t rank, const int64_t *sizes);
DLCOMP_EXPORT void dlcomp_gpu_retain(dlcomp_context *, uint64_t block);
DLCOMP_EXPORT void dlcomp_gpu_release(dlcomp_context *, uint64_t block);
DLCOMP_EXPORT void dlcomp_gpu_output(dlcomp_context *, int64_t index, uint64_t block, uint64_t data,
                                     int64_t element_bytes, int64_t rank, const int64_t *sizes);

/* `words` has the sizes of the grid and of a block, and then `count` parameters. */
DLCOMP_EXPORT void dlcomp_gpu_launch(dlcomp_context *, int64_t kernel, int64_t count, int64_t *words);
DLCOMP_EXPORT void dlcomp_gpu_copy(dlcomp_context *, uint64_t to, uint64_t from, int64_t bytes);
/* [batch, m, k] times [batch, k, n], of floats of 4 or 8 bytes. */
DLCOMP_EXPORT void dlcomp_gpu_gemm(dlcomp_context *, int64_t element_bytes, int64_t is_lhs_transposed,
                                   int64_t is_rhs_transposed, int64_t batch, int64_t m, int64_t n,
                                   int64_t k, uint64_t lhs, uint64_t rhs, uint64_t out);
/* These two wait for the stream. */
DLCOMP_EXPORT void dlcomp_gpu_read(dlcomp_context *, void *to, uint64_t from, int64_t bytes);
DLCOMP_EXPORT void dlcomp_gpu_write(dlcomp_context *, uint64_t to, const void *from, int64_t bytes);
