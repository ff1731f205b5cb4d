// RUN: dlcomp-opt %s --convert-to-dltensor --assign-layouts=target=x86-64-v4 --fold-constants \
// RUN:   --band-pointwise=target=x86-64-v4 | filecheck %s

// CHECK-LABEL: @depthwise_expansion_and_projection(
// CHECK:       groups = 32
// CHECK:       dltensor.stash
// CHECK:       dltensor.conv
// CHECK:       dltensor.stash
// CHECK:       dltensor.conv
func.func @depthwise_expansion_and_projection(%arg0: tensor<1x4x?x?xf32>) -> tensor<1x32x?x?xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.pad"(%arg0, %0) {high = [0, 0, 1, 1], interior = [0, 0, 0, 0], low = [0, 0, 1, 1]} : (tensor<1x4x?x?xf32>, tensor<f32>) -> tensor<1x4x?x?xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<32x4x3x3xf32>} : () -> tensor<32x4x3x3xf32>
  %3 = "dlgraph.conv"(%1, %2) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x4x?x?xf32>, tensor<32x4x3x3xf32>) -> tensor<1x32x?x?xf32>
  %4 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %5 = "dlgraph.pad"(%3, %4) {high = [0, 0, 1, 1], interior = [0, 0, 0, 0], low = [0, 0, 1, 1]} : (tensor<1x32x?x?xf32>, tensor<f32>) -> tensor<1x32x?x?xf32>
  %6 = "dlgraph.constant"() {value = dense<0.5> : tensor<32x1x3x3xf32>} : () -> tensor<32x1x3x3xf32>
  %7 = "dlgraph.conv"(%5, %6) {dilations = [1, 1], groups = 32, strides = [1, 1]} : (tensor<1x32x?x?xf32>, tensor<32x1x3x3xf32>) -> tensor<1x32x?x?xf32>
  %8 = "dlgraph.constant"() {value = dense<0.5> : tensor<96x32x1x1xf32>} : () -> tensor<96x32x1x1xf32>
  %9 = "dlgraph.conv"(%7, %8) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x32x?x?xf32>, tensor<96x32x1x1xf32>) -> tensor<1x96x?x?xf32>
  %10 = "dlgraph.constant"() {value = dense<0.5> : tensor<32x96x1x1xf32>} : () -> tensor<32x96x1x1xf32>
  %11 = "dlgraph.conv"(%9, %10) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x96x?x?xf32>, tensor<32x96x1x1xf32>) -> tensor<1x32x?x?xf32>
  return %11 : tensor<1x32x?x?xf32>
}

// CHECK-LABEL: @small_image_stays(
// CHECK-NOT:   dltensor.stash
// CHECK:       return
func.func @small_image_stays(%arg0: tensor<1x4x6x30xf32>) -> tensor<1x32x6x30xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.pad"(%arg0, %0) {high = [0, 0, 1, 1], interior = [0, 0, 0, 0], low = [0, 0, 1, 1]} : (tensor<1x4x6x30xf32>, tensor<f32>) -> tensor<1x4x8x32xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<32x4x3x3xf32>} : () -> tensor<32x4x3x3xf32>
  %3 = "dlgraph.conv"(%1, %2) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x4x8x32xf32>, tensor<32x4x3x3xf32>) -> tensor<1x32x6x30xf32>
  %4 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %5 = "dlgraph.pad"(%3, %4) {high = [0, 0, 1, 1], interior = [0, 0, 0, 0], low = [0, 0, 1, 1]} : (tensor<1x32x6x30xf32>, tensor<f32>) -> tensor<1x32x8x32xf32>
  %6 = "dlgraph.constant"() {value = dense<0.5> : tensor<32x1x3x3xf32>} : () -> tensor<32x1x3x3xf32>
  %7 = "dlgraph.conv"(%5, %6) {dilations = [1, 1], groups = 32, strides = [1, 1]} : (tensor<1x32x8x32xf32>, tensor<32x1x3x3xf32>) -> tensor<1x32x6x30xf32>
  %8 = "dlgraph.constant"() {value = dense<0.5> : tensor<32x32x1x1xf32>} : () -> tensor<32x32x1x1xf32>
  %9 = "dlgraph.conv"(%7, %8) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x32x6x30xf32>, tensor<32x32x1x1xf32>) -> tensor<1x32x6x30xf32>
  return %9 : tensor<1x32x6x30xf32>
}

// CHECK-LABEL: @dense_filter_stays(
// CHECK-NOT:   dltensor.stash
// CHECK:       return
func.func @dense_filter_stays(%arg0: tensor<1x4x?x?xf32>) -> tensor<1x32x?x?xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.pad"(%arg0, %0) {high = [0, 0, 1, 1], interior = [0, 0, 0, 0], low = [0, 0, 1, 1]} : (tensor<1x4x?x?xf32>, tensor<f32>) -> tensor<1x4x?x?xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<256x4x3x3xf32>} : () -> tensor<256x4x3x3xf32>
  %3 = "dlgraph.conv"(%1, %2) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x4x?x?xf32>, tensor<256x4x3x3xf32>) -> tensor<1x256x?x?xf32>
  %4 = "dlgraph.constant"() {value = dense<0.5> : tensor<32x256x1x1xf32>} : () -> tensor<32x256x1x1xf32>
  %5 = "dlgraph.conv"(%3, %4) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x256x?x?xf32>, tensor<32x256x1x1xf32>) -> tensor<1x32x?x?xf32>
  return %5 : tensor<1x32x?x?xf32>
}

// CHECK-LABEL: @result_with_another_reader_stays(
// CHECK-NOT:   dltensor.stash
// CHECK:       return
func.func @result_with_another_reader_stays(%arg0: tensor<1x4x?x?xf32>) -> (tensor<1x32x?x?xf32>, tensor<1x96x?x?xf32>) {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.pad"(%arg0, %0) {high = [0, 0, 1, 1], interior = [0, 0, 0, 0], low = [0, 0, 1, 1]} : (tensor<1x4x?x?xf32>, tensor<f32>) -> tensor<1x4x?x?xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<32x4x3x3xf32>} : () -> tensor<32x4x3x3xf32>
  %3 = "dlgraph.conv"(%1, %2) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x4x?x?xf32>, tensor<32x4x3x3xf32>) -> tensor<1x32x?x?xf32>
  %4 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %5 = "dlgraph.pad"(%3, %4) {high = [0, 0, 1, 1], interior = [0, 0, 0, 0], low = [0, 0, 1, 1]} : (tensor<1x32x?x?xf32>, tensor<f32>) -> tensor<1x32x?x?xf32>
  %6 = "dlgraph.constant"() {value = dense<0.5> : tensor<32x1x3x3xf32>} : () -> tensor<32x1x3x3xf32>
  %7 = "dlgraph.conv"(%5, %6) {dilations = [1, 1], groups = 32, strides = [1, 1]} : (tensor<1x32x?x?xf32>, tensor<32x1x3x3xf32>) -> tensor<1x32x?x?xf32>
  %8 = "dlgraph.constant"() {value = dense<0.5> : tensor<96x32x1x1xf32>} : () -> tensor<96x32x1x1xf32>
  %9 = "dlgraph.conv"(%7, %8) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x32x?x?xf32>, tensor<96x32x1x1xf32>) -> tensor<1x96x?x?xf32>
  return %7, %9 : tensor<1x32x?x?xf32>, tensor<1x96x?x?xf32>
}
