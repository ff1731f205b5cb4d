// RUN: dlcomp-opt %s --split-input-file --to=memref --target=x86-64-v4 | filecheck %s

// Four pixels by all three features, with the lanes along a block of channels.
// CHECK: func.func private @conv{{.*}}memref<3x3x3x1x32xf32>{{.*}}factor = 4{{.*}}do = "unroll"{{.*}}do = "unroll"{{.*}}do = "vectorize"
func.func @main(%x: tensor<1x3x80x80xf32>) -> tensor<1x3x19x19xf32> {
  %v = "dlgraph.constant"() {value = dense<0.5> : tensor<32x3x3x3xf32>} : () -> tensor<32x3x3x3xf32>
  %h = "dlgraph.conv"(%x, %v) {dilations = [1, 1], groups = 1, strides = [2, 2]} : (tensor<1x3x80x80xf32>, tensor<32x3x3x3xf32>) -> tensor<1x32x39x39xf32>
  %w = "dlgraph.constant"() {value = dense<0.5> : tensor<3x32x3x3xf32>} : () -> tensor<3x32x3x3xf32>
  %y = "dlgraph.conv"(%h, %w) {dilations = [1, 1], groups = 1, strides = [2, 2]} : (tensor<1x32x39x39xf32>, tensor<3x32x3x3xf32>) -> tensor<1x3x19x19xf32>
  return %y : tensor<1x3x19x19xf32>
}

// -----

// Twelve features fill enough of a vector.
// CHECK: func.func private @conv{{.*}}memref<1x1x19x19x32xf32>{{.*}}do = "tensorize"
// CHECK: func.func private @conv{{.*}}memref<1x1x19x19x32xf32>{{.*}}do = "tensorize"
func.func @main(%x: tensor<1x3x40x40xf32>) -> tensor<1x12x9x9xf32> {
  %v = "dlgraph.constant"() {value = dense<0.5> : tensor<32x3x3x3xf32>} : () -> tensor<32x3x3x3xf32>
  %h = "dlgraph.conv"(%x, %v) {dilations = [1, 1], groups = 1, strides = [2, 2]} : (tensor<1x3x40x40xf32>, tensor<32x3x3x3xf32>) -> tensor<1x32x19x19xf32>
  %w = "dlgraph.constant"() {value = dense<0.5> : tensor<12x32x3x3xf32>} : () -> tensor<12x32x3x3xf32>
  %y = "dlgraph.conv"(%h, %w) {dilations = [1, 1], groups = 1, strides = [2, 2]} : (tensor<1x32x19x19xf32>, tensor<12x32x3x3xf32>) -> tensor<1x12x9x9xf32>
  return %y : tensor<1x12x9x9xf32>
}
