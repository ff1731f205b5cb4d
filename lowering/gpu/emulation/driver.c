/* The part of CUDA's driver API that the runtime uses, on the emulator. The host's code is thus the
 * same as for a device, and what a driver would refuse is refused here too.
 *
 * With NVIDIAS_HEADER it is compiled against cuda.h, which checks each signature and number.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "emulator.h"

#ifdef NVIDIAS_HEADER
#include <cuda.h>
#else
typedef int CUresult, CUdevice, CUdevice_attribute, CUjit_option;
typedef unsigned long long CUdeviceptr;
typedef void *CUcontext, *CUstream, *CUmodule, *CUfunction, *CUgraph, *CUgraphNode, *CUgraphExec;
typedef struct {
  CUfunction func;
  unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
  void **kernelParams, **extra;
} CUDA_KERNEL_NODE_PARAMS;
enum {
  CUDA_SUCCESS = 0,
  CUDA_ERROR_INVALID_VALUE = 1,
  CUDA_ERROR_OUT_OF_MEMORY = 2,
  CUDA_ERROR_INVALID_CONTEXT = 201,
  CUDA_ERROR_NOT_FOUND = 500,
  CUDA_ERROR_LAUNCH_FAILED = 719,
};
#endif

enum { ALIGNMENT = 256 };

static _Thread_local int contexts; /* how many this thread has pushed */
static char handle;

#define IN_CONTEXT \
  if (!contexts) return CUDA_ERROR_INVALID_CONTEXT

CUresult cuInit(unsigned flags) { return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
  return *value = which == 75 ? 8 : 0, CUDA_SUCCESS; /* its compute capability is 8.0 */
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  *text = error == CUDA_ERROR_LAUNCH_FAILED     ? emulated_report
          : error == CUDA_ERROR_OUT_OF_MEMORY   ? "out of memory"
          : error == CUDA_ERROR_INVALID_CONTEXT ? "invalid device context"
                                                : "invalid argument";
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return *context = (CUcontext)&handle, CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) { return contexts++, CUDA_SUCCESS; }

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  IN_CONTEXT;
  return contexts--, CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  IN_CONTEXT;
  return *stream = (CUstream)&handle, CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) { return CUDA_SUCCESS; }
CUresult cuStreamDestroy_v2(CUstream stream) { return CUDA_SUCCESS; }

/* The kernels are in this library already. */
CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values) {
  IN_CONTEXT;
  Dl_info self;
  *module = dladdr(&handle, &self) ? dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD) : NULL;
  return *module ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleUnload(CUmodule module) { return dlclose(module), CUDA_SUCCESS; }

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  return (*function = dlsym(module, name)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
  IN_CONTEXT;
  if (!bytes) return CUDA_ERROR_INVALID_VALUE;
  allocation *made = calloc(1, sizeof *made);
  if (!made || posix_memalign((void **)&made->data, ALIGNMENT, bytes))
    return free(made), CUDA_ERROR_OUT_OF_MEMORY;
  memset(made->data, 0xff, bytes); /* What is read before it is written is then NaN. */
  made->bytes = bytes, made->next = emulated_allocations, emulated_allocations = made;
  return *address = (CUdeviceptr)made->data, CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  IN_CONTEXT;
  for (allocation **link = &emulated_allocations, *each; (each = *link); link = &each->next) {
    if ((CUdeviceptr)each->data != address) continue;
    *link = each->next;
    for (int size = 0; size < 4; size++) free(each->shadows[size]);
    return free(each->data), free(each), CUDA_SUCCESS;
  }
  return CUDA_ERROR_INVALID_VALUE;
}

static bool overruns(CUdeviceptr address, size_t bytes) {
  for (allocation *each = emulated_allocations; each; each = each->next) {
    const CUdeviceptr offset = address - (CUdeviceptr)each->data;
    if (offset < (size_t)each->bytes) return bytes > each->bytes - offset;
  }
  return false;
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  IN_CONTEXT;
  if (overruns(to, bytes) || overruns(from, bytes)) return CUDA_ERROR_INVALID_VALUE;
  return memmove((void *)to, (void *)from, bytes), CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  for (allocation *each = emulated_allocations; each; each = each->next)
    if ((CUdeviceptr)each->data == to) each->is_uploaded = bytes == (size_t)each->bytes;
  return cuMemcpyDtoDAsync_v2(to, (CUdeviceptr)from, bytes, stream);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return cuMemcpyDtoDAsync_v2((CUdeviceptr)to, from, bytes, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  IN_CONTEXT;
  if (overruns(to, bytes)) return CUDA_ERROR_INVALID_VALUE;
  return memset((void *)to, value, bytes), CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks_x, unsigned blocks_y,
                        unsigned blocks_z, unsigned x, unsigned y, unsigned z, unsigned shared,
                        CUstream stream, void **parameters, void **extra) {
  IN_CONTEXT;
  const unsigned sizes[6] = {blocks_x, blocks_y, blocks_z, x, y, z};
  const unsigned most[6] = {INT32_MAX, 65535, 65535, 1024, 1024, 64};
  for (int axis = 0; axis < 6; axis++)
    if (!sizes[axis] || sizes[axis] > most[axis] || x * y * z > 1024) return CUDA_ERROR_INVALID_VALUE;
  Dl_info info;
  const char *name = dladdr(function, &info) ? info.dli_sname : "a kernel";
  const bool is_sound = emulated_launch((kernel *)function, name, sizes, parameters);
  return is_sound ? CUDA_SUCCESS : CUDA_ERROR_LAUNCH_FAILED;
}

/* Only a chain of kernels. A node is its number, from 1 on. */
typedef struct {
  CUDA_KERNEL_NODE_PARAMS *nodes;
  size_t count;
} chain;

/* With copies of the parameters. The runtime's are words, and end with a null. */
static CUDA_KERNEL_NODE_PARAMS copy_of(CUDA_KERNEL_NODE_PARAMS node) {
  size_t count = 0;
  while (node.kernelParams[count]) count++;
  void **pointers = calloc(2 * count + 1, sizeof *pointers);
  for (size_t i = 0; i < count; i++)
    pointers[i] = memcpy(pointers + count + 1 + i, node.kernelParams[i], sizeof *pointers);
  return node.kernelParams = pointers, node;
}

static void append(chain *to, CUDA_KERNEL_NODE_PARAMS node) {
  to->nodes = realloc(to->nodes, (to->count + 1) * sizeof node);
  to->nodes[to->count++] = copy_of(node);
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
  return *graph = calloc(1, sizeof(chain)), CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                                 size_t count, const CUDA_KERNEL_NODE_PARAMS *described) {
  IN_CONTEXT;
  chain *own = (chain *)graph;
  if (count > 1 || (count ? (size_t)*after : 0) != own->count) return CUDA_ERROR_INVALID_VALUE;
  append(own, *described);
  return *node = (CUgraphNode)own->count, CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags) {
  IN_CONTEXT;
  chain *made = calloc(1, sizeof *made), *source = (chain *)graph;
  for (size_t i = 0; i < source->count; i++) append(made, source->nodes[i]);
  return *executable = (CUgraphExec)made, CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS *described) {
  IN_CONTEXT;
  CUDA_KERNEL_NODE_PARAMS *own = &((chain *)executable)->nodes[(size_t)node - 1];
  free(own->kernelParams);
  return *own = copy_of(*described), CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  const chain *own = (chain *)executable;
  CUresult error = CUDA_SUCCESS;
  for (const CUDA_KERNEL_NODE_PARAMS *x = own->nodes; x < own->nodes + own->count && !error; x++)
    error = cuLaunchKernel(x->func, x->gridDimX, x->gridDimY, x->gridDimZ, x->blockDimX,
                           x->blockDimY, x->blockDimZ, x->sharedMemBytes, stream, x->kernelParams, NULL);
  return error;
}

CUresult cuGraphDestroy(CUgraph graph) {
  chain *own = (chain *)graph;
  for (size_t i = 0; i < own->count; i++) free(own->nodes[i].kernelParams);
  return free(own->nodes), free(own), CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) { return cuGraphDestroy((CUgraph)executable); }
