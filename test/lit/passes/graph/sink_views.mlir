// RUN: dlcomp-opt %s --sink-views | filecheck %s

// CHECK-LABEL: @through_bias_and_relu(
// CHECK-NOT:   dlgraph.transpose
func.func @through_bias_and_relu(%arg0: tensor<?x2x3xf32> {dlcomp.axes = ["n", "", ""]}) -> tensor<?x2x3xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [0, 2, 1]} : (tensor<?x2x3xf32>) -> tensor<?x3x2xf32>
  %1 = "dlgraph.constant"() {value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %arg0, %c0 : tensor<?x2x3xf32>
  %2 = "dlgraph.broadcast"(%1, %dim) {shape = ["?", 3, 2]} : (tensor<2xf32>, index) -> tensor<?x3x2xf32>
  %3 = "dlgraph.add"(%0, %2) : (tensor<?x3x2xf32>, tensor<?x3x2xf32>) -> tensor<?x3x2xf32>
  %4 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %5 = "dlgraph.broadcast"(%4, %dim) {shape = ["?", 3, 2]} : (tensor<f32>, index) -> tensor<?x3x2xf32>
  %6 = "dlgraph.max"(%3, %5) : (tensor<?x3x2xf32>, tensor<?x3x2xf32>) -> tensor<?x3x2xf32>
  %7 = "dlgraph.transpose"(%6) {perm = [0, 2, 1]} : (tensor<?x3x2xf32>) -> tensor<?x2x3xf32>
  return %7 : tensor<?x2x3xf32>
}

// CHECK-LABEL: @through_a_value_used_twice(
// CHECK-NEXT:  "dlgraph.tanh"(%arg0)
// CHECK-NEXT:  dlgraph.mul
// CHECK-NEXT:  return
func.func @through_a_value_used_twice(%arg0: tensor<1x2x3xf32>) -> tensor<1x2x3xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [0, 2, 1]} : (tensor<1x2x3xf32>) -> tensor<1x3x2xf32>
  %1 = "dlgraph.tanh"(%0) : (tensor<1x3x2xf32>) -> tensor<1x3x2xf32>
  %2 = "dlgraph.mul"(%0, %1) : (tensor<1x3x2xf32>, tensor<1x3x2xf32>) -> tensor<1x3x2xf32>
  %3 = "dlgraph.transpose"(%2) {perm = [0, 2, 1]} : (tensor<1x3x2xf32>) -> tensor<1x2x3xf32>
  return %3 : tensor<1x2x3xf32>
}

// CHECK-LABEL: @through_pad_window_and_slice(
// CHECK-NOT:   dlgraph.transpose
// CHECK:       high = [0, 0, 2]
// CHECK-SAME:  low = [0, 1, 0]
// CHECK-NEXT:  window = [1, 1, 2]
// CHECK-NEXT:  starts = [0, 1, 0]
// CHECK-NEXT:  return
func.func @through_pad_window_and_slice(%arg0: tensor<2x3x4xf32>) -> tensor<2x2x3xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [1, 2, 0]} : (tensor<2x3x4xf32>) -> tensor<3x4x2xf32>
  %1 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.pad"(%0, %1) {high = [0, 2, 0], interior = [0, 0, 0], low = [1, 0, 0]} : (tensor<3x4x2xf32>, tensor<f32>) -> tensor<4x6x2xf32>
  %3 = "dlgraph.window"(%2) {dilations = [1, 1, 1], kind = "max", strides = [1, 2, 1], window = [1, 2, 1]} : (tensor<4x6x2xf32>) -> tensor<4x3x2xf32>
  %4 = "dlgraph.slice"(%3) {shape = [2, 3, 2], starts = [1, 0, 0], steps = [1, 1, 1]} : (tensor<4x3x2xf32>) -> tensor<2x3x2xf32>
  %5 = "dlgraph.transpose"(%4) {perm = [2, 0, 1]} : (tensor<2x3x2xf32>) -> tensor<2x2x3xf32>
  return %5 : tensor<2x2x3xf32>
}

// CHECK-LABEL: @through_concat(
// CHECK-NEXT:  tensor.concat dim(1)
// CHECK-NEXT:  return
func.func @through_concat(%arg0: tensor<1x2x3xf32>, %arg1: tensor<1x2x3xf32>) -> tensor<1x4x3xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [0, 2, 1]} : (tensor<1x2x3xf32>) -> tensor<1x3x2xf32>
  %1 = "dlgraph.transpose"(%arg1) {perm = [0, 2, 1]} : (tensor<1x2x3xf32>) -> tensor<1x3x2xf32>
  %concat = tensor.concat dim(2) %0, %1 : (tensor<1x3x2xf32>, tensor<1x3x2xf32>) -> tensor<1x3x4xf32>
  %2 = "dlgraph.transpose"(%concat) {perm = [0, 2, 1]} : (tensor<1x3x4xf32>) -> tensor<1x4x3xf32>
  return %2 : tensor<1x4x3xf32>
}

// CHECK-LABEL: @through_softmax(
// CHECK-NEXT:  "dlgraph.softmax"(%arg0) {axis = 1
// CHECK-NEXT:  return
func.func @through_softmax(%arg0: tensor<1x2x3xf32>) -> tensor<1x2x3xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [0, 2, 1]} : (tensor<1x2x3xf32>) -> tensor<1x3x2xf32>
  %1 = "dlgraph.softmax"(%0) {axis = 2 : i64} : (tensor<1x3x2xf32>) -> tensor<1x3x2xf32>
  %2 = "dlgraph.transpose"(%1) {perm = [0, 2, 1]} : (tensor<1x3x2xf32>) -> tensor<1x2x3xf32>
  return %2 : tensor<1x2x3xf32>
}

// CHECK-LABEL: @into_a_reduction(
// CHECK-NEXT:  "dlgraph.reduce"(%arg0) {axes = [0]
// CHECK-NEXT:  perm = [1, 0]
func.func @into_a_reduction(%arg0: tensor<2x3x4xf32>) -> tensor<4x3xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [2, 0, 1]} : (tensor<2x3x4xf32>) -> tensor<4x2x3xf32>
  %1 = "dlgraph.reduce"(%0) {axes = [1], kind = "sum"} : (tensor<4x2x3xf32>) -> tensor<4x3xf32>
  return %1 : tensor<4x3xf32>
}

// CHECK-LABEL: @nothing_below_to_merge_with(
// CHECK-NEXT:  dlgraph.transpose
// CHECK-NEXT:  dlgraph.softmax
func.func @nothing_below_to_merge_with(%arg0: tensor<1x2x3xf32>) -> tensor<1x3x2xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [0, 2, 1]} : (tensor<1x2x3xf32>) -> tensor<1x3x2xf32>
  %1 = "dlgraph.softmax"(%0) {axis = 2 : i64} : (tensor<1x3x2xf32>) -> tensor<1x3x2xf32>
  return %1 : tensor<1x3x2xf32>
}

// CHECK-LABEL: @operands_in_other_orders(
// CHECK:       dlgraph.add
// CHECK-NEXT:  dlgraph.transpose
func.func @operands_in_other_orders(%arg0: tensor<2x2x2xf32>) -> tensor<2x2x2xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [1, 0, 2]} : (tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  %1 = "dlgraph.transpose"(%arg0) {perm = [0, 2, 1]} : (tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  %2 = "dlgraph.add"(%0, %1) : (tensor<2x2x2xf32>, tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  %3 = "dlgraph.transpose"(%2) {perm = [1, 0, 2]} : (tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  return %3 : tensor<2x2x2xf32>
}

// CHECK-LABEL: @operand_that_would_need_a_transpose(
// CHECK-NEXT:  dlgraph.transpose
// CHECK-NEXT:  dlgraph.exp
// CHECK-NEXT:  dlgraph.add
func.func @operand_that_would_need_a_transpose(%arg0: tensor<1x2x3xf32>, %arg1: tensor<1x3x2xf32>) -> tensor<1x2x3xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [0, 2, 1]} : (tensor<1x2x3xf32>) -> tensor<1x3x2xf32>
  %1 = "dlgraph.exp"(%arg1) : (tensor<1x3x2xf32>) -> tensor<1x3x2xf32>
  %2 = "dlgraph.add"(%0, %1) : (tensor<1x3x2xf32>, tensor<1x3x2xf32>) -> tensor<1x3x2xf32>
  %3 = "dlgraph.transpose"(%2) {perm = [0, 2, 1]} : (tensor<1x3x2xf32>) -> tensor<1x2x3xf32>
  return %3 : tensor<1x2x3xf32>
}

// CHECK-LABEL: @two_arguments(
// CHECK-NEXT:  dlgraph.transpose
// CHECK-NEXT:  dlgraph.add
func.func @two_arguments(%arg0: tensor<1x2x3xf32>, %arg1: tensor<1x3x2xf32>) -> (tensor<1x2x3xf32>, tensor<1x3x2xf32>) {
  %0 = "dlgraph.transpose"(%arg0) {perm = [0, 2, 1]} : (tensor<1x2x3xf32>) -> tensor<1x3x2xf32>
  %1 = "dlgraph.add"(%0, %arg1) : (tensor<1x3x2xf32>, tensor<1x3x2xf32>) -> tensor<1x3x2xf32>
  %2 = "dlgraph.transpose"(%1) {perm = [0, 2, 1]} : (tensor<1x3x2xf32>) -> tensor<1x2x3xf32>
  return %2, %1 : tensor<1x2x3xf32>, tensor<1x3x2xf32>
}

// CHECK-LABEL: @reshapes_meet(
// CHECK-NOT:   dlgraph.reshape
func.func @reshapes_meet(%arg0: tensor<?x2x3xf32> {dlcomp.axes = ["n", "", ""]}) -> tensor<?x2x3xf32> {
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %arg0, %c0 : tensor<?x2x3xf32>
  %c2 = arith.constant 2 : index
  %0 = arith.muli %dim, %c2 : index
  %1 = "dlgraph.reshape"(%arg0, %0) {shape = ["?", 3]} : (tensor<?x2x3xf32>, index) -> tensor<?x3xf32>
  %2 = "dlgraph.constant"() {value = dense<[1.0, 2.0, 3.0]> : tensor<3xf32>} : () -> tensor<3xf32>
  %3 = "dlgraph.broadcast"(%2, %0) {shape = ["?", 3]} : (tensor<3xf32>, index) -> tensor<?x3xf32>
  %4 = "dlgraph.add"(%1, %3) : (tensor<?x3xf32>, tensor<?x3xf32>) -> tensor<?x3xf32>
  %5 = "dlgraph.exp"(%4) : (tensor<?x3xf32>) -> tensor<?x3xf32>
  %6 = "dlgraph.reshape"(%5, %dim) {shape = ["?", 2, 3]} : (tensor<?x3xf32>, index) -> tensor<?x2x3xf32>
  return %6 : tensor<?x2x3xf32>
}

// CHECK-LABEL: @constant_bias_along_a_split_axis_is_tiled(
// CHECK:       dense<[1.0{{.*}}, 2.0{{.*}}, 3.0{{.*}}, 1.0{{.*}}, 2.0{{.*}}, 3.0{{.*}}]>
// CHECK:       "dlgraph.add"(%arg0,
// CHECK-NEXT:  dlgraph.reshape
func.func @constant_bias_along_a_split_axis_is_tiled(%arg0: tensor<6xf32>) -> tensor<2x3xf32> {
  %0 = "dlgraph.reshape"(%arg0) {shape = [2, 3]} : (tensor<6xf32>) -> tensor<2x3xf32>
  %1 = "dlgraph.constant"() {value = dense<[1.0, 2.0, 3.0]> : tensor<3xf32>} : () -> tensor<3xf32>
  %2 = "dlgraph.broadcast"(%1) {shape = [2, 3]} : (tensor<3xf32>) -> tensor<2x3xf32>
  %3 = "dlgraph.add"(%0, %2) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %3 : tensor<2x3xf32>
}

// CHECK-LABEL: @bias_along_a_split_axis(
// CHECK-NEXT:  "dlgraph.reshape"(%arg0)
// CHECK:       dlgraph.add
// CHECK-NEXT:  return
func.func @bias_along_a_split_axis(%arg0: tensor<6xf32>, %1: tensor<3xf32>) -> tensor<2x3xf32> {
  %0 = "dlgraph.reshape"(%arg0) {shape = [2, 3]} : (tensor<6xf32>) -> tensor<2x3xf32>
  %2 = "dlgraph.broadcast"(%1) {shape = [2, 3]} : (tensor<3xf32>) -> tensor<2x3xf32>
  %3 = "dlgraph.add"(%0, %2) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %3 : tensor<2x3xf32>
}
