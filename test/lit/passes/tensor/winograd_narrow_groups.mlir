// RUN: dlcomp-opt %s --convert-to-dltensor --use-winograd=target=x86-64-v3 | filecheck %s

// CHECK-LABEL: @few_groups_in_bands(
// CHECK:       dltensor.winograd_guard
func.func @few_groups_in_bands(%arg0: tensor<1x64x58x58xf32>) -> tensor<1x64x56x56xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x32x3x3xf32>} : () -> tensor<64x32x3x3xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 2, strides = [1, 1]} : (tensor<1x64x58x58xf32>, tensor<64x32x3x3xf32>) -> tensor<1x64x56x56xf32>
  return %1 : tensor<1x64x56x56xf32>
}

// CHECK-LABEL: @small_image_stays(
// CHECK-NOT:   winograd
// CHECK:       return
func.func @small_image_stays(%arg0: tensor<1x64x16x16xf32>) -> tensor<1x64x14x14xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x32x3x3xf32>} : () -> tensor<64x32x3x3xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 2, strides = [1, 1]} : (tensor<1x64x16x16xf32>, tensor<64x32x3x3xf32>) -> tensor<1x64x14x14xf32>
  return %1 : tensor<1x64x14x14xf32>
}

// CHECK-LABEL: @two_vectors_stay(
// CHECK-NOT:   winograd
// CHECK:       return
func.func @two_vectors_stay(%arg0: tensor<1x64x58x58xf32>) -> tensor<1x64x56x56xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x16x3x3xf32>} : () -> tensor<64x16x3x3xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 4, strides = [1, 1]} : (tensor<1x64x58x58xf32>, tensor<64x16x3x3xf32>) -> tensor<1x64x56x56xf32>
  return %1 : tensor<1x64x56x56xf32>
}

// CHECK-LABEL: @many_groups_stay(
// CHECK-NOT:   winograd
// CHECK:       return
func.func @many_groups_stay(%arg0: tensor<1x512x58x58xf32>) -> tensor<1x512x56x56xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<512x32x3x3xf32>} : () -> tensor<512x32x3x3xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 16, strides = [1, 1]} : (tensor<1x512x58x58xf32>, tensor<512x32x3x3xf32>) -> tensor<1x512x56x56xf32>
  return %1 : tensor<1x512x56x56xf32>
}

// CHECK-LABEL: @dynamic_image_stays(
// CHECK-NOT:   winograd
// CHECK:       return
func.func @dynamic_image_stays(%arg0: tensor<1x64x?x?xf32> {dlcomp.axes = ["", "", "h", "w"]}) -> tensor<1x64x?x?xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.pad"(%arg0, %0) {high = [0, 0, 1, 1], interior = [0, 0, 0, 0], low = [0, 0, 1, 1]} : (tensor<1x64x?x?xf32>, tensor<f32>) -> tensor<1x64x?x?xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x32x3x3xf32>} : () -> tensor<64x32x3x3xf32>
  %3 = "dlgraph.conv"(%1, %2) {dilations = [1, 1], groups = 2, strides = [1, 1]} : (tensor<1x64x?x?xf32>, tensor<64x32x3x3xf32>) -> tensor<1x64x?x?xf32>
  return %3 : tensor<1x64x?x?xf32>
}
