// RUN: dlcomp-opt %s --call-cublas | filecheck %s

// CHECK-LABEL: @a_transposed_factor(
// CHECK-NOT:   linalg.
// CHECK:       call @dlcomp_gpu_gemm(%{{.*}}, %c8_i64, %c0_i64, %c1_i64,
// CHECK-NEXT:  return
func.func private @a_transposed_factor(%a: memref<2x3x4xf64>, %b: memref<2x5x4xf64>, %out: memref<2x3x5xf64>) attributes {dlcomp.kernel} {
  %start = arith.constant 0.0 : f64
  linalg.fill ins(%start : f64) outs(%out : memref<2x3x5xf64>)
  linalg.batch_matmul indexing_maps = [affine_map<(b, m, n, k) -> (b, m, k)>, affine_map<(b, m, n, k) -> (b, n, k)>, affine_map<(b, m, n, k) -> (b, m, n)>]
    ins(%a, %b : memref<2x3x4xf64>, memref<2x5x4xf64>) outs(%out : memref<2x3x5xf64>)
  return
}

// CHECK-LABEL: @a_sum_that_starts_at_one(
// CHECK-NOT:   call @
// CHECK:       linalg.batch_matmul
func.func private @a_sum_that_starts_at_one(%a: memref<2x3x4xf32>, %b: memref<2x4x5xf32>, %out: memref<2x3x5xf32>) attributes {dlcomp.kernel} {
  %start = arith.constant 1.0 : f32
  linalg.fill ins(%start : f32) outs(%out : memref<2x3x5xf32>)
  linalg.batch_matmul ins(%a, %b : memref<2x3x4xf32>, memref<2x4x5xf32>) outs(%out : memref<2x3x5xf32>)
  return
}
