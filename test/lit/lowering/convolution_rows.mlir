// RUN: dlcomp-opt %s --split-input-file --to=memref --target=x86-64-v4 | filecheck %s

// Winograd's direct path takes the places in a tile (i0, i1) inside the lines of tiles (i3, i4).
// CHECK: func.func private @contract{{.*}}{do = "reorder", loops = ["i3", "i4", "i0", "i1",
// The products take the tiles of all images and lines as one run of rows.
// CHECK: func.func private @contract{{.*}}{do = "fuse", inner = "i5", loop = "i4"}, {do = "fuse", inner = "i4", loop = "i3"}
func.func @main(%x: tensor<?x256x?x?xf32>) -> tensor<?x256x?x?xf32> {
  %zero = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %p = "dlgraph.pad"(%x, %zero) {high = [0, 0, 1, 1], interior = [0, 0, 0, 0], low = [0, 0, 1, 1]} : (tensor<?x256x?x?xf32>, tensor<f32>) -> tensor<?x256x?x?xf32>
  %w = "dlgraph.constant"() {value = dense<0.5> : tensor<256x256x3x3xf32>} : () -> tensor<256x256x3x3xf32>
  %y = "dlgraph.conv"(%p, %w) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<?x256x?x?xf32>, tensor<256x256x3x3xf32>) -> tensor<?x256x?x?xf32>
  return %y : tensor<?x256x?x?xf32>
}

// -----

// All three parts of a banded layer share the tiles, and the products fetch for the transforms.
// CHECK:      func.func private @winograd_input_contract_winograd_output
// CHECK-SAME: [{do = "band", loops = ["i0", "i1", "i2"], rows = 24 : i64}
// CHECK-SAME: [{do = "band", loops = ["i0", "i1", "i2"], rows = 24 : i64}
// CHECK-SAME: {argument = 0 : i64, do = "prefetch", loop = "i2"}
// CHECK-SAME: {do = "band", loops = ["i0", "i2", "i3"], rows = 24 : i64}
func.func @main(%x: tensor<?x32x?x?xf32>) -> tensor<?x32x?x?xf32> {
  %zero = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %p = "dlgraph.pad"(%x, %zero) {high = [0, 0, 1, 1], interior = [0, 0, 0, 0], low = [0, 0, 1, 1]} : (tensor<?x32x?x?xf32>, tensor<f32>) -> tensor<?x32x?x?xf32>
  %w = "dlgraph.constant"() {value = dense<0.5> : tensor<32x32x3x3xf32>} : () -> tensor<32x32x3x3xf32>
  %y = "dlgraph.conv"(%p, %w) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<?x32x?x?xf32>, tensor<32x32x3x3xf32>) -> tensor<?x32x?x?xf32>
  return %y : tensor<?x32x?x?xf32>
}

// -----

// A window that is wider than the likely image still gets a tile of several rows.
// CHECK: func.func private @conv{{.*}}do = "tensorize", lanes = 16 : i64, rows = ["
func.func @main(%x: tensor<1x32x?x?xf32>) -> tensor<1x32x?x?xf32> {
  %w = "dlgraph.constant"() {value = dense<0.5> : tensor<32x32x3x3xf32>} : () -> tensor<32x32x3x3xf32>
  %y = "dlgraph.conv"(%x, %w) {dilations = [60, 60], groups = 1, strides = [1, 1]} : (tensor<1x32x?x?xf32>, tensor<32x32x3x3xf32>) -> tensor<1x32x?x?xf32>
  return %y : tensor<1x32x?x?xf32>
}
