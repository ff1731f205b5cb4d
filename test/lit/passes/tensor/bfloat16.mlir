// RUN: dlcomp-opt %s --convert-to-dltensor --use-bfloat16=target=x86-64-v4+avx512_bf16 \
// RUN:   | filecheck %s
// RUN: dlcomp-opt %s --convert-to-dltensor --use-bfloat16=target=x86-64-v4 \
// RUN:   | filecheck %s --check-prefix=PLAIN

// PLAIN-NOT: bf16

// CHECK-LABEL: @constant_weights(
// CHECK:       "dltensor.cast"{{.*}} -> tensor<2x4xbf16>
// CHECK:       "dltensor.widen"{{.*}}tensor<4x2xbf16>
// CHECK:       "dltensor.contract"{{.*}} -> tensor<2x2xf32>
func.func @constant_weights(%x: tensor<2x4xf32>) -> (tensor<2x2xf32>) {
  %0 = "dlgraph.constant"() {value = dense<0.1> : tensor<4x2xf32>} : () -> tensor<4x2xf32>
  %1 = "dlgraph.contract"(%x, %0) {equation = "mk,kn->mn"} : (tensor<2x4xf32>, tensor<4x2xf32>) -> tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}

// CHECK-LABEL: @an_odd_depth(
// CHECK-NOT:   bf16
// CHECK:       return
func.func @an_odd_depth(%x: tensor<2x3xf32>) -> (tensor<2x2xf32>) {
  %0 = "dlgraph.constant"() {value = dense<0.1> : tensor<3x2xf32>} : () -> tensor<3x2xf32>
  %1 = "dlgraph.contract"(%x, %0) {equation = "mk,kn->mn"} : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}

// CHECK-LABEL: @too_few_rows_to_repay_packing(
// CHECK-NOT:   bf16
// CHECK:       return
func.func @too_few_rows_to_repay_packing(%x: tensor<2x4xf32>, %w: tensor<4x2xf32>) -> (tensor<2x2xf32>) {
  %0 = "dlgraph.contract"(%x, %w) {equation = "mk,kn->mn"} : (tensor<2x4xf32>, tensor<4x2xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}
