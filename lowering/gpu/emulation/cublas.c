/* The part of cuBLAS that the runtime uses, on the emulator. Matrices lie column by column.
 *
 * With NVIDIAS_HEADER it is compiled against cublas_api.h, which checks each signature and number.
 */
#include <stdint.h>

#ifdef NVIDIAS_HEADER
#include <cublas_v2.h>
#else
typedef int cublasStatus_t, cublasOperation_t, cudaDataType, cublasComputeType_t, cublasGemmAlgo_t;
typedef void *cublasHandle_t, *cudaStream_t;
#endif

enum { SUCCESS = 0, INVALID_VALUE = 7, R_64F = 1, COMPUTE_32F = 68, COMPUTE_64F = 70 };

#ifdef NVIDIAS_HEADER
_Static_assert(INVALID_VALUE - CUBLAS_STATUS_INVALID_VALUE == 0 && R_64F - CUDA_R_64F == 0, "");
_Static_assert(COMPUTE_32F - CUBLAS_COMPUTE_32F == 0 && COMPUTE_64F - CUBLAS_COMPUTE_64F == 0, "");
#endif

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) { return *handle = (void *)1, SUCCESS; }
cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) { return SUCCESS; }
cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) { return SUCCESS; }
const char *cublasGetStatusString(cublasStatus_t status) { return "a parameter is invalid"; }

static double element(const void *data, cudaDataType type, int64_t at) {
  return (int)type == R_64F ? ((const double *)data)[at] : ((const float *)data)[at];
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t flips_a, cublasOperation_t flips_b, int64_t m, int64_t n,
    int64_t k, const void *alpha, const void *a, cudaDataType a_type, int64_t a_pitch,
    long long a_stride, const void *b, cudaDataType b_type, int64_t b_pitch, long long b_stride,
    const void *beta, void *c, cudaDataType type, int64_t c_pitch, long long c_stride, int64_t batch,
    cublasComputeType_t arithmetic, cublasGemmAlgo_t algorithm) {
  const int is_wide = (int)type == R_64F;
  if (!handle || m < 1 || n < 1 || k < 1 || a_pitch < (flips_a ? k : m) ||
      b_pitch < (flips_b ? n : k) || c_pitch < m || element(beta, type, 0) != 0 ||
      (int)arithmetic != (is_wide ? COMPUTE_64F : COMPUTE_32F))
    return INVALID_VALUE;
  for (int64_t each = 0; each < batch; each++)
    for (int64_t j = 0; j < n; j++)
      for (int64_t i = 0; i < m; i++) {
        double sum = 0;
        for (int64_t l = 0; l < k; l++)
          sum += element(a, a_type, each * a_stride + (flips_a ? l + i * a_pitch : i + l * a_pitch)) *
                 element(b, b_type, each * b_stride + (flips_b ? j + l * b_pitch : l + j * b_pitch));
        const int64_t at = each * c_stride + i + j * c_pitch;
        sum *= element(alpha, type, 0);
        is_wide ? (((double *)c)[at] = sum) : (((float *)c)[at] = sum);
      }
  return SUCCESS;
}
