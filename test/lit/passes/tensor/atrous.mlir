// RUN: dlcomp-opt %s --split-atrous-convolutions | filecheck %s

// CHECK-LABEL: @each_tap_is_a_pointwise_convolution(
// CHECK-COUNT-9: dilations = [1, 1]
// CHECK-NOT:   dlgraph.conv
// CHECK:       return
func.func @each_tap_is_a_pointwise_convolution(%x: tensor<1x32x17x17xf32>) -> tensor<1x8x17x17xf32> {
  %w = "dlgraph.constant"() {value = dense<0.5> : tensor<8x32x3x3xf32>} : () -> tensor<8x32x3x3xf32>
  %filler = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %padded = "dlgraph.pad"(%x, %filler) {high = [0, 0, 8, 8], interior = [0, 0, 0, 0], low = [0, 0, 8, 8]} : (tensor<1x32x17x17xf32>, tensor<f32>) -> tensor<1x32x33x33xf32>
  %y = "dlgraph.conv"(%padded, %w) {dilations = [8, 8], groups = 1, strides = [1, 1]} : (tensor<1x32x33x33xf32>, tensor<8x32x3x3xf32>) -> tensor<1x8x17x17xf32>
  return %y : tensor<1x8x17x17xf32>
}

// CHECK-LABEL: @taps_that_meet_only_padding_go(
// CHECK-COUNT-1: dilations = [1, 1]
// CHECK-NOT:   dlgraph.conv
// CHECK:       return
func.func @taps_that_meet_only_padding_go(%x: tensor<1x32x7x7xf32>) -> tensor<1x8x7x7xf32> {
  %w = "dlgraph.constant"() {value = dense<0.5> : tensor<8x32x3x3xf32>} : () -> tensor<8x32x3x3xf32>
  %filler = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %padded = "dlgraph.pad"(%x, %filler) {high = [0, 0, 8, 8], interior = [0, 0, 0, 0], low = [0, 0, 8, 8]} : (tensor<1x32x7x7xf32>, tensor<f32>) -> tensor<1x32x23x23xf32>
  %y = "dlgraph.conv"(%padded, %w) {dilations = [8, 8], groups = 1, strides = [1, 1]} : (tensor<1x32x23x23xf32>, tensor<8x32x3x3xf32>) -> tensor<1x8x7x7xf32>
  return %y : tensor<1x8x7x7xf32>
}

// CHECK-LABEL: @dynamic_sides(
// CHECK-COUNT-9: dilations = [1, 1]
// CHECK-NOT:   dlgraph.conv
// CHECK:       return
func.func @dynamic_sides(%x: tensor<1x32x?x?xf32>) -> tensor<1x8x?x?xf32> {
  %w = "dlgraph.constant"() {value = dense<0.5> : tensor<8x32x3x3xf32>} : () -> tensor<8x32x3x3xf32>
  %filler = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %padded = "dlgraph.pad"(%x, %filler) {high = [0, 0, 8, 8], interior = [0, 0, 0, 0], low = [0, 0, 8, 8]} : (tensor<1x32x?x?xf32>, tensor<f32>) -> tensor<1x32x?x?xf32>
  %y = "dlgraph.conv"(%padded, %w) {dilations = [8, 8], groups = 1, strides = [1, 1]} : (tensor<1x32x?x?xf32>, tensor<8x32x3x3xf32>) -> tensor<1x8x?x?xf32>
  return %y : tensor<1x8x?x?xf32>
}

// CHECK-LABEL: @large_image_stays(
// CHECK:       dilations = [8, 8]
// CHECK:       return
func.func @large_image_stays(%x: tensor<1x32x40x40xf32>) -> tensor<1x8x40x40xf32> {
  %w = "dlgraph.constant"() {value = dense<0.5> : tensor<8x32x3x3xf32>} : () -> tensor<8x32x3x3xf32>
  %filler = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %padded = "dlgraph.pad"(%x, %filler) {high = [0, 0, 8, 8], interior = [0, 0, 0, 0], low = [0, 0, 8, 8]} : (tensor<1x32x40x40xf32>, tensor<f32>) -> tensor<1x32x56x56xf32>
  %y = "dlgraph.conv"(%padded, %w) {dilations = [8, 8], groups = 1, strides = [1, 1]} : (tensor<1x32x56x56xf32>, tensor<8x32x3x3xf32>) -> tensor<1x8x40x40xf32>
  return %y : tensor<1x8x40x40xf32>
}

// CHECK-LABEL: @small_dilation_stays(
// CHECK:       dilations = [2, 2]
// CHECK:       return
func.func @small_dilation_stays(%x: tensor<1x32x4x4xf32>) -> tensor<1x8x4x4xf32> {
  %w = "dlgraph.constant"() {value = dense<0.5> : tensor<8x32x3x3xf32>} : () -> tensor<8x32x3x3xf32>
  %filler = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %padded = "dlgraph.pad"(%x, %filler) {high = [0, 0, 2, 2], interior = [0, 0, 0, 0], low = [0, 0, 2, 2]} : (tensor<1x32x4x4xf32>, tensor<f32>) -> tensor<1x32x8x8xf32>
  %y = "dlgraph.conv"(%padded, %w) {dilations = [2, 2], groups = 1, strides = [1, 1]} : (tensor<1x32x8x8xf32>, tensor<8x32x3x3xf32>) -> tensor<1x8x4x4xf32>
  return %y : tensor<1x8x4x4xf32>
}

// CHECK-LABEL: @padding_with_ones_stays(
// CHECK:       dilations = [8, 8]
// CHECK:       return
func.func @padding_with_ones_stays(%x: tensor<1x32x9x9xf32>) -> tensor<1x8x9x9xf32> {
  %w = "dlgraph.constant"() {value = dense<0.5> : tensor<8x32x3x3xf32>} : () -> tensor<8x32x3x3xf32>
  %filler = "dlgraph.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %padded = "dlgraph.pad"(%x, %filler) {high = [0, 0, 8, 8], interior = [0, 0, 0, 0], low = [0, 0, 8, 8]} : (tensor<1x32x9x9xf32>, tensor<f32>) -> tensor<1x32x25x25xf32>
  %y = "dlgraph.conv"(%padded, %w) {dilations = [8, 8], groups = 1, strides = [1, 1]} : (tensor<1x32x25x25xf32>, tensor<8x32x3x3xf32>) -> tensor<1x8x9x9xf32>
  return %y : tensor<1x8x9x9xf32>
}

// CHECK-LABEL: @infinite_weights_stay(
// CHECK:       dilations = [8, 8]
// CHECK:       return
func.func @infinite_weights_stay(%x: tensor<1x32x3x3xf32>) -> tensor<1x8x3x3xf32> {
  %w = "dlgraph.constant"() {value = dense<0x7F800000> : tensor<8x32x3x3xf32>} : () -> tensor<8x32x3x3xf32>
  %filler = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %padded = "dlgraph.pad"(%x, %filler) {high = [0, 0, 8, 8], interior = [0, 0, 0, 0], low = [0, 0, 8, 8]} : (tensor<1x32x3x3xf32>, tensor<f32>) -> tensor<1x32x19x19xf32>
  %y = "dlgraph.conv"(%padded, %w) {dilations = [8, 8], groups = 1, strides = [1, 1]} : (tensor<1x32x19x19xf32>, tensor<8x32x3x3xf32>) -> tensor<1x8x3x3xf32>
  return %y : tensor<1x8x3x3xf32>
}

// CHECK-LABEL: @depthwise_taps_are_elementwise(
// CHECK-NOT:   dlgraph.conv
// CHECK-COUNT-9: dlgraph.mul
// CHECK-NOT:   dlgraph.conv
// CHECK:       return
func.func @depthwise_taps_are_elementwise(%x: tensor<1x32x17x17xf32>) -> tensor<1x32x17x17xf32> {
  %w = "dlgraph.constant"() {value = dense<0.5> : tensor<32x1x3x3xf32>} : () -> tensor<32x1x3x3xf32>
  %filler = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %padded = "dlgraph.pad"(%x, %filler) {high = [0, 0, 8, 8], interior = [0, 0, 0, 0], low = [0, 0, 8, 8]} : (tensor<1x32x17x17xf32>, tensor<f32>) -> tensor<1x32x33x33xf32>
  %y = "dlgraph.conv"(%padded, %w) {dilations = [8, 8], groups = 32, strides = [1, 1]} : (tensor<1x32x33x33xf32>, tensor<32x1x3x3xf32>) -> tensor<1x32x17x17xf32>
  return %y : tensor<1x32x17x17xf32>
}
