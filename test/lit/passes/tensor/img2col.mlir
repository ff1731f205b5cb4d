// RUN: dlcomp-opt %s --img2col | filecheck %s
// RUN: dlcomp-opt %s --img2col=alignment=5 | filecheck %s --check-prefix=FIVE

// CHECK-LABEL: @static_sizes_are_padded_and_sliced_back(
// CHECK:       dlgraph.contract{{.*}} (tensor<1x32x32xf32>, tensor<1x16x32xf32>)
// CHECK:       dlgraph.slice{{.*}} -> tensor<1x20x7xf32>
// FIVE:        dlgraph.contract{{.*}} (tensor<1x20x30xf32>, tensor<1x10x30xf32>)
func.func @static_sizes_are_padded_and_sliced_back(%arg0: tensor<1x3x7x6xf32>) -> tensor<1x7x5x4xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<7x3x3x3xf32>} : () -> tensor<7x3x3x3xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x3x7x6xf32>, tensor<7x3x3x3xf32>) -> tensor<1x7x5x4xf32>
  return %1 : tensor<1x7x5x4xf32>
}

// CHECK-LABEL: @dynamic_sizes_are_padded_at_run_time(
// CHECK:       dlgraph.pad{{.*}} {high = [0, "?", 5]
// CHECK:       dlgraph.contract{{.*}} (tensor<1x?x32xf32>, tensor<1x16x32xf32>)
// CHECK:       dlgraph.slice{{.*}} -> tensor<1x?x7xf32>
func.func @dynamic_sizes_are_padded_at_run_time(%arg0: tensor<?x3x?x?xf32> {dlcomp.axes = ["n", "", "h", "w"]}) -> tensor<?x7x?x?xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.pad"(%arg0, %0) {high = [0, 0, 1, 1], interior = [0, 0, 0, 0], low = [0, 0, 1, 1]} : (tensor<?x3x?x?xf32>, tensor<f32>) -> tensor<?x3x?x?xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<7x3x3x3xf32>} : () -> tensor<7x3x3x3xf32>
  %3 = "dlgraph.conv"(%1, %2) {dilations = [1, 1], groups = 1, strides = [2, 2]} : (tensor<?x3x?x?xf32>, tensor<7x3x3x3xf32>) -> tensor<?x7x?x?xf32>
  return %3 : tensor<?x7x?x?xf32>
}

// CHECK-LABEL: @aligned_sizes_need_no_padding(
// CHECK-NOT:   dlgraph.{{pad|slice}}
// CHECK:       return
func.func @aligned_sizes_need_no_padding(%arg0: tensor<1x4x5x5xf32>) -> tensor<1x16x4x4xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<16x4x2x2xf32>} : () -> tensor<16x4x2x2xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x4x5x5xf32>, tensor<16x4x2x2xf32>) -> tensor<1x16x4x4xf32>
  return %1 : tensor<1x16x4x4xf32>
}

// CHECK-LABEL: @groups_are_a_batch(
// CHECK:       dlgraph.contract{{.*}} -> tensor<2x32x16xf32>
func.func @groups_are_a_batch(%arg0: tensor<2x4x6x7x8xf32>) -> tensor<2x6x2x2x3xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<6x2x2x2x2xf32>} : () -> tensor<6x2x2x2x2xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [3, 3, 3], groups = 2, strides = [2, 2, 2]} : (tensor<2x4x6x7x8xf32>, tensor<6x2x2x2x2xf32>) -> tensor<2x6x2x2x3xf32>
  return %1 : tensor<2x6x2x2x3xf32>
}

// CHECK-LABEL: @weights_of_dynamic_size(
// CHECK:       dlgraph.contract{{.*}} -> tensor<1x?x?xf32>
func.func @weights_of_dynamic_size(%arg0: tensor<2x3x24xf32>, %arg1: tensor<?x3x?xf32> {dlcomp.axes = ["f", "", "t"]}) -> tensor<2x?x?xf32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %dim = tensor.dim %arg1, %c2 : tensor<?x3x?xf32>
  %c-1 = arith.constant -1 : index
  %0 = arith.muli %dim, %c-1 : index
  %c25 = arith.constant 25 : index
  %1 = arith.addi %0, %c25 : index
  %2 = arith.cmpi sle, %c0, %1 : index
  %c1 = arith.constant 1 : index
  %3 = arith.select %2, %c1, %c0 : index
  "dlgraph.check"(%3, %1) {conditions = ["?"], message = "a size of the result would be {}", values = ["?"]} : (index, index) -> ()
  %4 = "dlgraph.conv"(%arg0, %arg1) {dilations = [1], groups = 1, strides = [1]} : (tensor<2x3x24xf32>, tensor<?x3x?xf32>) -> tensor<2x?x?xf32>
  return %4 : tensor<2x?x?xf32>
}
