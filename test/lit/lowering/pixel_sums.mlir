// RUN: dlcomp-opt %s --convert-to-dltensor --assign-layouts=target=x86-64-v3 --fuse -o %t.mlir
// RUN: dlcomp-opt %t.mlir --from=dltensor --to=memref --target=x86-64-v3 | filecheck %s

// The gradient stays in its blocks. The sum goes image by image, and a tile across the channels.
// CHECK-LABEL: func.func private @conv_pack
// CHECK-SAME:  memref<4x2x18x18x16xf32>
// CHECK-SAME:  memref<4x2x16x16x16xf32>
// CHECK-SAME:  {do = "reorder", loops = ["r2", "r0", "r1"]}, {do = "fuse", inner = "r0", loop = "r2"}
// CHECK-SAME:  do = "spill_every"
// CHECK-SAME:  rows = ["i1_1_1"]
// CHECK-LABEL: func.func @gradient_of_a_filter(
// CHECK:       call @conv_pack{{.*}}(%arg0, %arg1,
func.func @gradient_of_a_filter(%x: tensor<4x2x18x18x16xf32>, %g: tensor<4x2x16x16x16xf32>) -> tensor<32x32x3x3xf32> {
  %0 = "dltensor.empty"() {shape = [4, 32, 18, 18]} : () -> tensor<4x32x18x18xf32>
  %1 = "dltensor.unpack"(%x, %0) {axis = 1, block = 16, order = [0, 1, 2, 3], shape = [4, 32, 18, 18]} : (tensor<4x2x18x18x16xf32>, tensor<4x32x18x18xf32>) -> tensor<4x32x18x18xf32>
  %2 = "dltensor.empty"() {shape = [4, 32, 16, 16]} : () -> tensor<4x32x16x16xf32>
  %3 = "dltensor.unpack"(%g, %2) {axis = 1, block = 16, order = [0, 1, 2, 3], shape = [4, 32, 16, 16]} : (tensor<4x2x16x16x16xf32>, tensor<4x32x16x16xf32>) -> tensor<4x32x16x16xf32>
  %4 = "dlgraph.transpose"(%1) {perm = [1, 0, 2, 3]} : (tensor<4x32x18x18xf32>) -> tensor<32x4x18x18xf32>
  %5 = "dlgraph.transpose"(%3) {perm = [1, 0, 2, 3]} : (tensor<4x32x16x16xf32>) -> tensor<32x4x16x16xf32>
  %6 = "dlgraph.conv"(%4, %5) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<32x4x18x18xf32>, tensor<32x4x16x16xf32>) -> tensor<32x32x3x3xf32>
  %7 = "dlgraph.transpose"(%6) {perm = [1, 0, 2, 3]} : (tensor<32x32x3x3xf32>) -> tensor<32x32x3x3xf32>
  return %7 : tensor<32x32x3x3xf32>
}

// CHECK-LABEL: func.func private @conv_pack
// CHECK-NOT:   "spill_every"
// CHECK-LABEL: func.func @a_dilated_filter_on_planes_is_none(
func.func @a_dilated_filter_on_planes_is_none(%x: tensor<2x64x9x9xf32>, %w: tensor<32x64x3x3xf32>) -> tensor<2x32x5x5xf32> {
  %0 = "dlgraph.conv"(%x, %w) {dilations = [2, 2], groups = 1, strides = [1, 1]} : (tensor<2x64x9x9xf32>, tensor<32x64x3x3xf32>) -> tensor<2x32x5x5xf32>
  return %0 : tensor<2x32x5x5xf32>
}
