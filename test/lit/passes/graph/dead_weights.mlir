// RUN: dlcomp-opt %s --clear-denormal-weights | filecheck %s

// CHECK-LABEL: @dead_outputs_are_scaled(
// CHECK:       dlgraph.contract
// CHECK:       dense<3.55271368E-15>
// CHECK:       dlgraph.mul
func.func @dead_outputs_are_scaled(%x: tensor<3x32xf32>) -> tensor<3x32xf32> {
  %w = "dlgraph.constant"() {value = dense<1.1e-40> : tensor<32x32xf32>} : () -> tensor<32x32xf32>
  %y = "dlgraph.contract"(%x, %w) {equation = "mk,kn->mn"} : (tensor<3x32xf32>, tensor<32x32xf32>) -> tensor<3x32xf32>
  return %y : tensor<3x32xf32>
}

// CHECK-LABEL: @small_normal_weights_stay(
// CHECK-NEXT:  dlgraph.constant
// CHECK-NEXT:  dlgraph.contract
// CHECK-NEXT:  return
func.func @small_normal_weights_stay(%x: tensor<3x32xf32>) -> tensor<3x32xf32> {
  %w = "dlgraph.constant"() {value = dense<1.1e-37> : tensor<32x32xf32>} : () -> tensor<32x32xf32>
  %y = "dlgraph.contract"(%x, %w) {equation = "mk,kn->mn"} : (tensor<3x32xf32>, tensor<32x32xf32>) -> tensor<3x32xf32>
  return %y : tensor<3x32xf32>
}

// CHECK-LABEL: @weights_with_exact_products_stay(
// CHECK-NEXT:  dlgraph.constant
// CHECK-NEXT:  dlgraph.contract
// CHECK-NEXT:  return
func.func @weights_with_exact_products_stay(%x: tensor<3x32xf32>) -> tensor<3x32xf32> {
  %w = "dlgraph.constant"() {value = dense<0x00400000> : tensor<32x32xf32>} : () -> tensor<32x32xf32>
  %y = "dlgraph.contract"(%x, %w) {equation = "mk,kn->mn"} : (tensor<3x32xf32>, tensor<32x32xf32>) -> tensor<3x32xf32>
  return %y : tensor<3x32xf32>
}

// CHECK-LABEL: @few_weights_stay(
// CHECK-NEXT:  dlgraph.constant
// CHECK-NEXT:  dlgraph.contract
// CHECK-NEXT:  return
func.func @few_weights_stay(%x: tensor<3x8xf32>) -> tensor<3x32xf32> {
  %w = "dlgraph.constant"() {value = dense<1.1e-40> : tensor<8x32xf32>} : () -> tensor<8x32xf32>
  %y = "dlgraph.contract"(%x, %w) {equation = "mk,kn->mn"} : (tensor<3x8xf32>, tensor<8x32xf32>) -> tensor<3x32xf32>
  return %y : tensor<3x32xf32>
}
