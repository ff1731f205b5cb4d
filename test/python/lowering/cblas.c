/* The row-major matrix products of CBLAS, by their definition. Counts good and refused calls. */

enum { ROW_MAJOR = 101, PLAIN = 111, TRANSPOSED = 112 };

int calls, refused;

static int is_valid(int flip, int rows, int columns, int stride) {
  int width = flip == TRANSPOSED ? rows : columns;
  return (flip == PLAIN || flip == TRANSPOSED) && stride >= 1 && stride >= width;
}

#define GEMM(name, T)                                                                          \
  void name(int order, int flip_a, int flip_b, int m, int n, int k, T alpha, const T *a,       \
            int lda, const T *b, int ldb, T beta, T *c, int ldc) {                             \
    if (order != ROW_MAJOR || !is_valid(flip_a, m, k, lda) || !is_valid(flip_b, k, n, ldb) ||  \
        !is_valid(PLAIN, m, n, ldc)) {                                                         \
      refused++;                                                                               \
      return;                                                                                  \
    }                                                                                          \
    calls++;                                                                                   \
    for (long i = 0; i < m; i++)                                                               \
      for (long j = 0; j < n; j++) {                                                           \
        double sum = 0;                                                                        \
        for (long p = 0; p < k; p++)                                                           \
          sum += (double)a[flip_a == PLAIN ? i * lda + p : p * lda + i] *                      \
                 b[flip_b == PLAIN ? p * ldb + j : j * ldb + p];                               \
        c[i * ldc + j] = alpha * sum + (beta == 0 ? 0 : beta * c[i * ldc + j]);                \
      }                                                                                        \
  }

GEMM(cblas_sgemm, float)
GEMM(cblas_dgemm, double)
