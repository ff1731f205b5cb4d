// RUN: dlcomp-opt %s --simplify | filecheck %s

// CHECK-LABEL: @a_crop_takes_off_padding(
// CHECK:       "dlgraph.pad"
// CHECK-SAME:  high = [0, 0, 0], interior = [0, 0, 0], low = [0, 0, 1]
// CHECK-NOT:   dlgraph.slice
// CHECK:       return
func.func @a_crop_takes_off_padding(%x: tensor<1x4x8xf32>, %w: tensor<4x4x3xf32>, %zero: tensor<f32>) -> tensor<1x4x7xf32> {
  %0 = "dlgraph.pad"(%x, %zero) {high = [0, 0, 2], interior = [0, 0, 0], low = [0, 0, 2]} : (tensor<1x4x8xf32>, tensor<f32>) -> tensor<1x4x12xf32>
  %1 = "dlgraph.conv"(%0, %w) {dilations = [1], groups = 1, strides = [1]} : (tensor<1x4x12xf32>, tensor<4x4x3xf32>) -> tensor<1x4x10xf32>
  %2 = "dlgraph.slice"(%1) {shape = [1, 4, 7], starts = [0, 0, 1], steps = [1, 1, 1]} : (tensor<1x4x10xf32>) -> tensor<1x4x7xf32>
  return %2 : tensor<1x4x7xf32>
}

// CHECK-LABEL: @strided_and_dilated(
// CHECK:       shape = [1, 4, 9], starts = [0, 0, 2]
// CHECK:       dlgraph.conv
func.func @strided_and_dilated(%x: tensor<1x4x15xf32>, %w: tensor<4x4x3xf32>) -> tensor<1x4x2xf32> {
  %0 = "dlgraph.conv"(%x, %w) {dilations = [3], groups = 1, strides = [2]} : (tensor<1x4x15xf32>, tensor<4x4x3xf32>) -> tensor<1x4x5xf32>
  %1 = "dlgraph.slice"(%0) {shape = [1, 4, 2], starts = [0, 0, 1], steps = [1, 1, 1]} : (tensor<1x4x5xf32>) -> tensor<1x4x2xf32>
  return %1 : tensor<1x4x2xf32>
}

// CHECK-LABEL: @the_whole_is_needed_too(
// CHECK:       dlgraph.conv
// CHECK-NEXT:  dlgraph.slice
// CHECK-NEXT:  return
func.func @the_whole_is_needed_too(%x: tensor<1x4x8xf32>, %w: tensor<4x4x3xf32>) -> (tensor<1x4x6xf32>, tensor<1x4x2xf32>) {
  %0 = "dlgraph.conv"(%x, %w) {dilations = [1], groups = 1, strides = [1]} : (tensor<1x4x8xf32>, tensor<4x4x3xf32>) -> tensor<1x4x6xf32>
  %1 = "dlgraph.slice"(%0) {shape = [1, 4, 2], starts = [0, 0, 1], steps = [1, 1, 1]} : (tensor<1x4x6xf32>) -> tensor<1x4x2xf32>
  return %0, %1 : tensor<1x4x6xf32>, tensor<1x4x2xf32>
}

// CHECK-LABEL: @a_slice_of_the_data_stays(
// CHECK:       dlgraph.pad
// CHECK-NEXT:  dlgraph.slice
func.func @a_slice_of_the_data_stays(%x: tensor<8xf32>, %zero: tensor<f32>) -> tensor<6xf32> {
  %0 = "dlgraph.pad"(%x, %zero) {high = [2], interior = [0], low = [2]} : (tensor<8xf32>, tensor<f32>) -> tensor<12xf32>
  %1 = "dlgraph.slice"(%0) {shape = [6], starts = [1], steps = [1]} : (tensor<12xf32>) -> tensor<6xf32>
  return %1 : tensor<6xf32>
}
