// RUN: dlcomp-opt %s --normalise-by-channel | filecheck %s

// CHECK-LABEL: @after_a_convolution(
// CHECK-NOT:   dlgraph.layer_norm
// CHECK:       "dlgraph.sub"{{.*}} -> tensor<1x4x3x3xf32>
// CHECK-NOT:   dlgraph.layer_norm
// CHECK:       return
func.func @after_a_convolution(%x: tensor<1x4x3x3xf32>, %w: tensor<4x4x1x1xf32>) -> tensor<1x2x18xf32> {
  %0 = "dlgraph.conv"(%x, %w) {strides = [1, 1], dilations = [1, 1], groups = 1} : (tensor<1x4x3x3xf32>, tensor<4x4x1x1xf32>) -> tensor<1x4x3x3xf32>
  %1 = "dlgraph.reshape"(%0) {shape = [1, 2, 18]} : (tensor<1x4x3x3xf32>) -> tensor<1x2x18xf32>
  %2 = "dlgraph.layer_norm"(%1) {axis = 2, epsilon = 1.0e-5} : (tensor<1x2x18xf32>) -> tensor<1x2x18xf32>
  return %2 : tensor<1x2x18xf32>
}

// CHECK-LABEL: @rows_that_lie_together(
// CHECK-NEXT:  dlgraph.reshape
// CHECK-NEXT:  dlgraph.layer_norm
func.func @rows_that_lie_together(%x: tensor<1x4x3x3xf32>) -> tensor<1x2x18xf32> {
  %0 = "dlgraph.reshape"(%x) {shape = [1, 2, 18]} : (tensor<1x4x3x3xf32>) -> tensor<1x2x18xf32>
  %1 = "dlgraph.layer_norm"(%0) {axis = 2, epsilon = 1.0e-5} : (tensor<1x2x18xf32>) -> tensor<1x2x18xf32>
  return %1 : tensor<1x2x18xf32>
}
