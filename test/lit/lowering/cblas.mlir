// RUN: dlcomp-opt %s --call-cblas | filecheck %s

// CHECK-LABEL: @the_loops_stay_for_sizes_that_do_not_fit(
// CHECK:       arith.constant 2147483647
// CHECK:       scf.if
// CHECK:       scf.for
// CHECK:       call @cblas_sgemm
// CHECK:       else
// CHECK-NEXT:  linalg.fill
// CHECK-NEXT:  linalg.batch_matmul
func.func private @the_loops_stay_for_sizes_that_do_not_fit(%a: memref<2x3x4xf32>, %b: memref<2x4x5xf32>, %out: memref<2x3x5xf32>) attributes {dlcomp.kernel} {
  %start = arith.constant 0.0 : f32
  linalg.fill ins(%start : f32) outs(%out : memref<2x3x5xf32>)
  linalg.batch_matmul ins(%a, %b : memref<2x3x4xf32>, memref<2x4x5xf32>) outs(%out : memref<2x3x5xf32>)
  return
}

// CHECK-LABEL: @a_transposed_factor(
// CHECK:       call @cblas_dgemm(%c101_i64, %c111_i64, %c112_i64
func.func private @a_transposed_factor(%a: memref<2x3x4xf64>, %b: memref<2x5x4xf64>, %out: memref<2x3x5xf64>) attributes {dlcomp.kernel} {
  %start = arith.constant 0.0 : f64
  linalg.fill ins(%start : f64) outs(%out : memref<2x3x5xf64>)
  linalg.batch_matmul indexing_maps = [affine_map<(b, m, n, k) -> (b, m, k)>, affine_map<(b, m, n, k) -> (b, n, k)>, affine_map<(b, m, n, k) -> (b, m, n)>]
    ins(%a, %b : memref<2x3x4xf64>, memref<2x5x4xf64>) outs(%out : memref<2x3x5xf64>)
  return
}

// CHECK-LABEL: @a_broadcast_factor(
// CHECK-NOT:   call @cblas
// CHECK:       return
func.func private @a_broadcast_factor(%a: memref<2x3x4xf32>, %b: memref<4x5xf32>, %out: memref<2x3x5xf32>) attributes {dlcomp.kernel} {
  %start = arith.constant 0.0 : f32
  linalg.fill ins(%start : f32) outs(%out : memref<2x3x5xf32>)
  linalg.batch_matmul indexing_maps = [affine_map<(b, m, n, k) -> (b, m, k)>, affine_map<(b, m, n, k) -> (k, n)>, affine_map<(b, m, n, k) -> (b, m, n)>]
    ins(%a, %b : memref<2x3x4xf32>, memref<4x5xf32>) outs(%out : memref<2x3x5xf32>)
  return
}

// CHECK-LABEL: @a_sum_that_starts_at_one(
// CHECK-NOT:   call @cblas
// CHECK:       return
func.func private @a_sum_that_starts_at_one(%a: memref<2x3x4xf32>, %b: memref<2x4x5xf32>, %out: memref<2x3x5xf32>) attributes {dlcomp.kernel} {
  %start = arith.constant 1.0 : f32
  linalg.fill ins(%start : f32) outs(%out : memref<2x3x5xf32>)
  linalg.batch_matmul ins(%a, %b : memref<2x3x4xf32>, memref<2x4x5xf32>) outs(%out : memref<2x3x5xf32>)
  return
}

// CHECK-LABEL: @half_precision(
// CHECK-NOT:   call @cblas
// CHECK:       return
func.func private @half_precision(%a: memref<2x3x4xf16>, %b: memref<2x4x5xf16>, %out: memref<2x3x5xf16>) attributes {dlcomp.kernel} {
  %start = arith.constant 0.0 : f16
  linalg.fill ins(%start : f16) outs(%out : memref<2x3x5xf16>)
  linalg.batch_matmul ins(%a, %b : memref<2x3x4xf16>, memref<2x4x5xf16>) outs(%out : memref<2x3x5xf16>)
  return
}
