// RUN: dlcomp-opt %s --simplify | filecheck %s

// CHECK-LABEL: @inverse_transposes_cancel(
// CHECK-NEXT:  return %arg0
func.func @inverse_transposes_cancel(%arg0: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [1, 2, 0]} : (tensor<2x3x4xf32>) -> tensor<3x4x2xf32>
  %1 = "dlgraph.transpose"(%0) {perm = [2, 0, 1]} : (tensor<3x4x2xf32>) -> tensor<2x3x4xf32>
  return %1 : tensor<2x3x4xf32>
}

// CHECK-LABEL: @transposes_merge(
// CHECK-NEXT:  perm = [1, 0, 2]
// CHECK-NEXT:  return
func.func @transposes_merge(%arg0: tensor<2x3x4xf32>) -> tensor<3x2x4xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [1, 2, 0]} : (tensor<2x3x4xf32>) -> tensor<3x4x2xf32>
  %1 = "dlgraph.transpose"(%0) {perm = [0, 2, 1]} : (tensor<3x4x2xf32>) -> tensor<3x2x4xf32>
  return %1 : tensor<3x2x4xf32>
}

// CHECK-LABEL: @moving_a_unit_axis_is_a_reshape(
// CHECK-NEXT:  dlgraph.reshape
func.func @moving_a_unit_axis_is_a_reshape(%arg0: tensor<1x3x4xf32>) -> tensor<3x1x4xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [1, 0, 2]} : (tensor<1x3x4xf32>) -> tensor<3x1x4xf32>
  return %0 : tensor<3x1x4xf32>
}

// CHECK-LABEL: @transposed_operand_is_absorbed(
// CHECK-NEXT:  "dlgraph.contract"(%arg0, %arg1) {equation = "kAm,kn->Amn"}
func.func @transposed_operand_is_absorbed(%arg0: tensor<4x2x3xf32>, %arg1: tensor<4x5xf32>) -> tensor<2x3x5xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [1, 2, 0]} : (tensor<4x2x3xf32>) -> tensor<2x3x4xf32>
  %1 = "dlgraph.contract"(%0, %arg1) {equation = "Amk,kn->Amn"} : (tensor<2x3x4xf32>, tensor<4x5xf32>) -> tensor<2x3x5xf32>
  return %1 : tensor<2x3x5xf32>
}

// CHECK-LABEL: @reshapes_cancel(
// CHECK-NEXT:  return %arg0
func.func @reshapes_cancel(%arg0: tensor<?x3xf32> {dlcomp.axes = ["n", ""]}) -> tensor<?x3xf32> {
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %arg0, %c0 : tensor<?x3xf32>
  %c3 = arith.constant 3 : index
  %0 = arith.muli %dim, %c3 : index
  %1 = "dlgraph.reshape"(%arg0, %0) {shape = ["?"]} : (tensor<?x3xf32>, index) -> tensor<?xf32>
  %2 = "dlgraph.reshape"(%1, %dim) {shape = ["?", 3]} : (tensor<?xf32>, index) -> tensor<?x3xf32>
  return %2 : tensor<?x3xf32>
}

// CHECK-LABEL: @slices_merge(
// CHECK-NEXT:  shape = [2], starts = [6], steps = [-4]
// CHECK-NEXT:  return
func.func @slices_merge(%arg0: tensor<9xf32>) -> tensor<2xf32> {
  %0 = "dlgraph.slice"(%arg0) {shape = [4], starts = [8], steps = [-2]} : (tensor<9xf32>) -> tensor<4xf32>
  %1 = "dlgraph.slice"(%0) {shape = [2], starts = [1], steps = [2]} : (tensor<4xf32>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// CHECK-LABEL: @reversal_stays(
// CHECK-NEXT:  dlgraph.slice
func.func @reversal_stays(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.slice"(%arg0) {shape = [4], starts = [3], steps = [-1]} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @pads_merge(
// CHECK:       high = [3], interior = [1], low = [-1]
// CHECK-NEXT:  return
func.func @pads_merge(%arg0: tensor<4xf32>) -> tensor<9xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.pad"(%arg0, %0) {high = [2], interior = [1], low = [1]} : (tensor<4xf32>, tensor<f32>) -> tensor<10xf32>
  %2 = "dlgraph.pad"(%1, %0) {high = [1], interior = [0], low = [-2]} : (tensor<10xf32>, tensor<f32>) -> tensor<9xf32>
  return %2 : tensor<9xf32>
}

// CHECK-LABEL: @pads_of_other_values_stay(
// CHECK:       dlgraph.pad
// CHECK:       dlgraph.pad
func.func @pads_of_other_values_stay(%arg0: tensor<4xf32>) -> tensor<8xf32> {
  %0 = "dlgraph.constant"() {value = dense<-0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.pad"(%arg0, %0) {high = [1], interior = [0], low = [1]} : (tensor<4xf32>, tensor<f32>) -> tensor<6xf32>
  %2 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.pad"(%1, %2) {high = [1], interior = [0], low = [1]} : (tensor<6xf32>, tensor<f32>) -> tensor<8xf32>
  return %3 : tensor<8xf32>
}

// CHECK-LABEL: @pad_after_crop_stays(
// CHECK:       dlgraph.pad
// CHECK:       dlgraph.pad
func.func @pad_after_crop_stays(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.pad"(%arg0, %0) {high = [0], interior = [0], low = [-1]} : (tensor<4xf32>, tensor<f32>) -> tensor<3xf32>
  %2 = "dlgraph.pad"(%1, %0) {high = [0], interior = [0], low = [1]} : (tensor<3xf32>, tensor<f32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @empty_piece_goes(
// CHECK-NEXT:  return %arg0
func.func @empty_piece_goes(%arg0: tensor<4xf32>, %arg1: tensor<0xf32>) -> tensor<4xf32> {
  %concat = tensor.concat dim(0) %arg0, %arg1 : (tensor<4xf32>, tensor<0xf32>) -> tensor<4xf32>
  return %concat : tensor<4xf32>
}

// CHECK-LABEL: @sum_of_nothing(
// CHECK-NEXT:  dense<0.000000e+00>
// CHECK-NEXT:  dlgraph.broadcast
func.func @sum_of_nothing(%arg0: tensor<2x0xf32>, %arg1: tensor<0x3xf32>) -> tensor<2x3xf32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "mk,kn->mn"} : (tensor<2x0xf32>, tensor<0x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @result_without_elements(
// CHECK-NEXT:  dlgraph.{{weight|constant}}
// CHECK-NEXT:  return
func.func @result_without_elements(%arg0: tensor<0x3xf32>) -> tensor<0x3xf32> {
  %0 = "dlgraph.exp"(%arg0) : (tensor<0x3xf32>) -> tensor<0x3xf32>
  return %0 : tensor<0x3xf32>
}

// CHECK-LABEL: @neutral_operands_go(
// CHECK-NEXT:  return %arg0
func.func @neutral_operands_go(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %2 = "dlgraph.mul"(%1, %arg0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %3 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %4 = "dlgraph.broadcast"(%3) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %5 = "dlgraph.sub"(%2, %4) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %6 = "dlgraph.div"(%5, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %7 = "dlgraph.constant"() {value = dense<-0.0> : tensor<f32>} : () -> tensor<f32>
  %8 = "dlgraph.broadcast"(%7) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %9 = "dlgraph.add"(%6, %8) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %9 : tensor<4xf32>
}

// CHECK-LABEL: @adding_zero_changes_negative_zero(
// CHECK:       dlgraph.add
func.func @adding_zero_changes_negative_zero(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %2 = "dlgraph.add"(%arg0, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @adding_zero_to_integers(
// CHECK-NEXT:  return %arg0
func.func @adding_zero_to_integers(%arg0: tensor<4xi32>) -> tensor<4xi32> {
  %0 = "dlgraph.constant"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<i32>) -> tensor<4xi32>
  %2 = "dlgraph.add"(%arg0, %1) : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  return %2 : tensor<4xi32>
}

// CHECK-LABEL: @neutral_on_the_left_stays(
// CHECK:       dlgraph.div
func.func @neutral_on_the_left_stays(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %2 = "dlgraph.div"(%1, %arg0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @times_zero_may_be_nan(
// CHECK:       dlgraph.mul
func.func @times_zero_may_be_nan(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %2 = "dlgraph.mul"(%arg0, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @square(
// CHECK-NEXT:  "dlgraph.mul"(%arg0, %arg0)
func.func @square(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %2 = "dlgraph.pow"(%arg0, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @root_differs_at_negative_infinity(
// CHECK:       dlgraph.pow
func.func @root_differs_at_negative_infinity(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %2 = "dlgraph.pow"(%arg0, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @exact_reciprocal(
// CHECK:       dense<2.500000e-01>
// CHECK:       dlgraph.mul
func.func @exact_reciprocal(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<4.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %2 = "dlgraph.div"(%arg0, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @inexact_reciprocal(
// CHECK:       dlgraph.div
func.func @inexact_reciprocal(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %2 = "dlgraph.div"(%arg0, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @widening_cast_cancels(
// CHECK-NEXT:  return %arg0
func.func @widening_cast_cancels(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.cast"(%arg0) : (tensor<4xf32>) -> tensor<4xf64>
  %1 = "dlgraph.cast"(%0) : (tensor<4xf64>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @narrowing_cast_stays(
// CHECK:       dlgraph.cast
// CHECK-NEXT:  dlgraph.cast
func.func @narrowing_cast_stays(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.cast"(%arg0) : (tensor<4xf32>) -> tensor<4xf16>
  %1 = "dlgraph.cast"(%0) : (tensor<4xf16>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @select_on_a_constant(
// CHECK-NEXT:  return %arg0
func.func @select_on_a_constant(%arg0: tensor<4xf32>, %arg1: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<true> : tensor<i1>} : () -> tensor<i1>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<i1>) -> tensor<4xi1>
  %2 = "dlgraph.select"(%1, %arg0, %arg1) : (tensor<4xi1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @compute_before_broadcast(
// CHECK:       dlgraph.exp{{.*}} -> tensor<1x4xf32>
func.func @compute_before_broadcast(%arg0: tensor<4xf32>) -> tensor<5x4xf32> {
  %0 = "dlgraph.broadcast"(%arg0) {shape = [5, 4]} : (tensor<4xf32>) -> tensor<5x4xf32>
  %1 = "dlgraph.exp"(%0) : (tensor<5x4xf32>) -> tensor<5x4xf32>
  return %1 : tensor<5x4xf32>
}

// CHECK-LABEL: @hidden_size_is_shown(
// CHECK-NEXT:  "dlgraph.exp"(%arg0)
func.func @hidden_size_is_shown(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %cast = tensor.cast %arg0 : tensor<4xf32> to tensor<?xf32>
  %0 = "dlgraph.exp"(%cast) : (tensor<?xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
