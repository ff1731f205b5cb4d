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

// CHECK-LABEL: @key_transposed_between_reshapes(
// CHECK-NEXT:  "dlgraph.transpose"(%arg0) {perm = [0, 1, 3, 2]}
// CHECK-NEXT:  return
func.func @key_transposed_between_reshapes(%arg0: tensor<2x3x4x5xf32>) -> tensor<2x3x5x4xf32> {
  %0 = "dlgraph.reshape"(%arg0) {shape = [6, 4, 5]} : (tensor<2x3x4x5xf32>) -> tensor<6x4x5xf32>
  %1 = "dlgraph.transpose"(%0) {perm = [0, 2, 1]} : (tensor<6x4x5xf32>) -> tensor<6x5x4xf32>
  %2 = "dlgraph.reshape"(%1) {shape = [2, 3, 5, 4]} : (tensor<6x5x4xf32>) -> tensor<2x3x5x4xf32>
  return %2 : tensor<2x3x5x4xf32>
}

// CHECK-LABEL: @transpose_of_a_split_axis_stays(
// CHECK-NEXT:  dlgraph.reshape
// CHECK-NEXT:  dlgraph.transpose
// CHECK-NEXT:  dlgraph.reshape
func.func @transpose_of_a_split_axis_stays(%arg0: tensor<6x4xf32>) -> tensor<6x4xf32> {
  %0 = "dlgraph.reshape"(%arg0) {shape = [2, 3, 4]} : (tensor<6x4xf32>) -> tensor<2x3x4xf32>
  %1 = "dlgraph.transpose"(%0) {perm = [1, 0, 2]} : (tensor<2x3x4xf32>) -> tensor<3x2x4xf32>
  %2 = "dlgraph.reshape"(%1) {shape = [6, 4]} : (tensor<3x2x4xf32>) -> tensor<6x4xf32>
  return %2 : tensor<6x4xf32>
}

// CHECK-LABEL: @transposed_result_is_absorbed(
// CHECK-NEXT:  "Amk,Akn->mAn"
// CHECK-NEXT:  return
func.func @transposed_result_is_absorbed(%arg0: tensor<2x3x4xf32>, %arg1: tensor<2x4x5xf32>) -> tensor<3x2x5xf32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "Amk,Akn->Amn"} : (tensor<2x3x4xf32>, tensor<2x4x5xf32>) -> tensor<2x3x5xf32>
  %1 = "dlgraph.transpose"(%0) {perm = [1, 0, 2]} : (tensor<2x3x5xf32>) -> tensor<3x2x5xf32>
  return %1 : tensor<3x2x5xf32>
}

// CHECK-LABEL: @columns_of_a_product_stay_last(
// CHECK-NEXT:  "mk,kn->mn"
// CHECK-NEXT:  dlgraph.transpose
func.func @columns_of_a_product_stay_last(%arg0: tensor<3x4xf32>, %arg1: tensor<4x5xf32>) -> tensor<5x3xf32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "mk,kn->mn"} : (tensor<3x4xf32>, tensor<4x5xf32>) -> tensor<3x5xf32>
  %1 = "dlgraph.transpose"(%0) {perm = [1, 0]} : (tensor<3x5xf32>) -> tensor<5x3xf32>
  return %1 : tensor<5x3xf32>
}

// CHECK-LABEL: @slice_within_a_piece(
// CHECK-NEXT:  "dlgraph.slice"(%arg1) {shape = [2], starts = [2], steps = [-1]}
// CHECK-NEXT:  return
func.func @slice_within_a_piece(%arg0: tensor<3xf32>, %arg1: tensor<4xf32>) -> tensor<2xf32> {
  %concat = tensor.concat dim(0) %arg0, %arg1 : (tensor<3xf32>, tensor<4xf32>) -> tensor<7xf32>
  %0 = "dlgraph.slice"(%concat) {shape = [2], starts = [5], steps = [-1]} : (tensor<7xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @slice_across_pieces_stays(
// CHECK-NEXT:  tensor.concat
func.func @slice_across_pieces_stays(%arg0: tensor<3xf32>, %arg1: tensor<4xf32>) -> tensor<2xf32> {
  %concat = tensor.concat dim(0) %arg0, %arg1 : (tensor<3xf32>, tensor<4xf32>) -> tensor<7xf32>
  %0 = "dlgraph.slice"(%concat) {shape = [2], starts = [3], steps = [-1]} : (tensor<7xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @concats_merge(
// CHECK-NEXT:  tensor.concat dim(0) %arg0, %arg1, %arg0
// CHECK-NEXT:  return
func.func @concats_merge(%arg0: tensor<3xf32>, %arg1: tensor<4xf32>) -> tensor<10xf32> {
  %concat = tensor.concat dim(0) %arg0, %arg1 : (tensor<3xf32>, tensor<4xf32>) -> tensor<7xf32>
  %concat_0 = tensor.concat dim(0) %concat, %arg0 : (tensor<7xf32>, tensor<3xf32>) -> tensor<10xf32>
  return %concat_0 : tensor<10xf32>
}

// CHECK-LABEL: @concats_along_two_axes_stay(
// CHECK-NEXT:  dim(1)
// CHECK-NEXT:  dim(0)
func.func @concats_along_two_axes_stay(%arg0: tensor<3x2xf32>, %arg1: tensor<4x4xf32>) -> tensor<7x4xf32> {
  %concat = tensor.concat dim(1) %arg0, %arg0 : (tensor<3x2xf32>, tensor<3x2xf32>) -> tensor<3x4xf32>
  %concat_0 = tensor.concat dim(0) %concat, %arg1 : (tensor<3x4xf32>, tensor<4x4xf32>) -> tensor<7x4xf32>
  return %concat_0 : tensor<7x4xf32>
}

// CHECK-LABEL: @evenly_spaced_gather(
// CHECK-NEXT:  {shape = [3], starts = [4], steps = [-2]}
// CHECK-NEXT:  return
func.func @evenly_spaced_gather(%arg0: tensor<5xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.constant"() {value = dense<[4, 2, 0]> : tensor<3xi64>} : () -> tensor<3xi64>
  %1 = "dlgraph.gather"(%arg0, %0) {axis = 0 : i64} : (tensor<5xf32>, tensor<3xi64>) -> tensor<3xf32>
  return %1 : tensor<3xf32>
}

// CHECK-LABEL: @uneven_and_clamped_gathers_stay(
// CHECK:       dlgraph.gather
// CHECK:       dlgraph.gather
func.func @uneven_and_clamped_gathers_stay(%arg0: tensor<5xf32>) -> (tensor<3xf32>, tensor<2xf32>) {
  %0 = "dlgraph.constant"() {value = dense<[0, 1, 3]> : tensor<3xi64>} : () -> tensor<3xi64>
  %1 = "dlgraph.gather"(%arg0, %0) {axis = 0 : i64} : (tensor<5xf32>, tensor<3xi64>) -> tensor<3xf32>
  %2 = "dlgraph.constant"() {value = dense<[4, 5]> : tensor<2xi64>} : () -> tensor<2xi64>
  %3 = "dlgraph.gather"(%arg0, %2) {axis = 0 : i64} : (tensor<5xf32>, tensor<2xi64>) -> tensor<2xf32>
  return %1, %3 : tensor<3xf32>, tensor<2xf32>
}

// CHECK-LABEL: @dead_store(
// CHECK-NEXT:  dlgraph.constant
// CHECK-NEXT:  "dlgraph.scatter"(%arg0, %0, %arg2)
// CHECK-NEXT:  return
func.func @dead_store(%arg0: tensor<5xf32>, %arg1: tensor<2xf32>, %arg2: tensor<2xf32>) -> tensor<5xf32> {
  %0 = "dlgraph.constant"() {value = dense<[3, 1]> : tensor<2xi64>} : () -> tensor<2xi64>
  %1 = "dlgraph.scatter"(%arg0, %0, %arg1) {kind = "sum"} : (tensor<5xf32>, tensor<2xi64>, tensor<2xf32>) -> tensor<5xf32>
  %2 = "dlgraph.scatter"(%1, %0, %arg2) {kind = "replace"} : (tensor<5xf32>, tensor<2xi64>, tensor<2xf32>) -> tensor<5xf32>
  return %2 : tensor<5xf32>
}

// CHECK-LABEL: @store_that_is_added_to_stays(
// CHECK:       dlgraph.scatter
// CHECK-NEXT:  dlgraph.scatter
func.func @store_that_is_added_to_stays(%arg0: tensor<5xf32>, %arg1: tensor<2xf32>, %arg2: tensor<2xf32>) -> tensor<5xf32> {
  %0 = "dlgraph.constant"() {value = dense<[3, 1]> : tensor<2xi64>} : () -> tensor<2xi64>
  %1 = "dlgraph.scatter"(%arg0, %0, %arg1) {kind = "replace"} : (tensor<5xf32>, tensor<2xi64>, tensor<2xf32>) -> tensor<5xf32>
  %2 = "dlgraph.scatter"(%1, %0, %arg2) {kind = "sum"} : (tensor<5xf32>, tensor<2xi64>, tensor<2xf32>) -> tensor<5xf32>
  return %2 : tensor<5xf32>
}

// CHECK-LABEL: @unit_window_goes_unless_strided(
// CHECK-NEXT:  strides = [2]
// CHECK-NEXT:  return %arg0, %0
func.func @unit_window_goes_unless_strided(%arg0: tensor<5xf32>) -> (tensor<5xf32>, tensor<3xf32>) {
  %0 = "dlgraph.window"(%arg0) {dilations = [1], kind = "max", strides = [1], window = [1]} : (tensor<5xf32>) -> tensor<5xf32>
  %1 = "dlgraph.window"(%arg0) {dilations = [1], kind = "max", strides = [2], window = [1]} : (tensor<5xf32>) -> tensor<3xf32>
  return %0, %1 : tensor<5xf32>, tensor<3xf32>
}

// CHECK-LABEL: @sums_of_integers_merge(
// CHECK-NEXT:  axes = [0, 2]
// CHECK-NEXT:  return
func.func @sums_of_integers_merge(%arg0: tensor<2x3x4xi32>) -> tensor<3xi32> {
  %0 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<2x3x4xi32>) -> tensor<3x4xi32>
  %1 = "dlgraph.reduce"(%0) {axes = [1], kind = "sum"} : (tensor<3x4xi32>) -> tensor<3xi32>
  return %1 : tensor<3xi32>
}

// CHECK-LABEL: @maxima_merge(
// CHECK-NEXT:  axes = [0, 2]
// CHECK-NEXT:  return
func.func @maxima_merge(%arg0: tensor<2x3x4xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "max"} : (tensor<2x3x4xf32>) -> tensor<3x4xf32>
  %1 = "dlgraph.reduce"(%0) {axes = [1], kind = "max"} : (tensor<3x4xf32>) -> tensor<3xf32>
  return %1 : tensor<3xf32>
}

// CHECK-LABEL: @sums_of_floats_stay(
// CHECK-NEXT:  axes = [0]
// CHECK-NEXT:  axes = [1]
func.func @sums_of_floats_stay(%arg0: tensor<2x3x4xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<2x3x4xf32>) -> tensor<3x4xf32>
  %1 = "dlgraph.reduce"(%0) {axes = [1], kind = "sum"} : (tensor<3x4xf32>) -> tensor<3xf32>
  return %1 : tensor<3xf32>
}

// CHECK-LABEL: @maximum_of_sums_stays(
// CHECK-NEXT:  "sum"
// CHECK-NEXT:  "max"
func.func @maximum_of_sums_stays(%arg0: tensor<2x3x4xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<2x3x4xf32>) -> tensor<3x4xf32>
  %1 = "dlgraph.reduce"(%0) {axes = [1], kind = "max"} : (tensor<3x4xf32>) -> tensor<3xf32>
  return %1 : tensor<3xf32>
}

// CHECK-LABEL: @select_on_a_negation(
// CHECK-NEXT:  dlgraph.equal
// CHECK-NEXT:  "dlgraph.select"(%0, %arg0, %arg1)
// CHECK-NEXT:  return
func.func @select_on_a_negation(%arg0: tensor<3xf32>, %arg1: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.equal"(%arg0, %arg0) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xi1>
  %1 = "dlgraph.constant"() {value = dense<true> : tensor<i1>} : () -> tensor<i1>
  %2 = "dlgraph.broadcast"(%1) {shape = [3]} : (tensor<i1>) -> tensor<3xi1>
  %3 = "dlgraph.xor"(%0, %2) : (tensor<3xi1>, tensor<3xi1>) -> tensor<3xi1>
  %4 = "dlgraph.select"(%3, %arg1, %arg0) : (tensor<3xi1>, tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %4 : tensor<3xf32>
}

// CHECK-LABEL: @signs(
// CHECK-NEXT:  "dlgraph.abs"(%arg0)
// CHECK-NEXT:  "dlgraph.sub"(%0, %arg1)
// CHECK-NEXT:  return
func.func @signs(%arg0: tensor<3xf32>, %arg1: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.neg"(%arg1) : (tensor<3xf32>) -> tensor<3xf32>
  %1 = "dlgraph.abs"(%arg0) : (tensor<3xf32>) -> tensor<3xf32>
  %2 = "dlgraph.neg"(%1) : (tensor<3xf32>) -> tensor<3xf32>
  %3 = "dlgraph.abs"(%2) : (tensor<3xf32>) -> tensor<3xf32>
  %4 = "dlgraph.add"(%0, %3) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %4 : tensor<3xf32>
}

// CHECK-LABEL: @second_relu_goes(
// CHECK:       dlgraph.max
// CHECK-NEXT:  return
func.func @second_relu_goes(%arg0: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [3]} : (tensor<f32>) -> tensor<3xf32>
  %2 = "dlgraph.max"(%arg0, %1) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %3 = "dlgraph.max"(%2, %1) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %3 : tensor<3xf32>
}

// CHECK-LABEL: @clamp_stays(
// CHECK:       dlgraph.max
// CHECK-NEXT:  dlgraph.min
func.func @clamp_stays(%arg0: tensor<3xf32>, %arg1: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.max"(%arg0, %arg1) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %1 = "dlgraph.min"(%0, %arg1) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %1 : tensor<3xf32>
}

// CHECK-LABEL: @integers_cancel(
// CHECK-NOT:   dlgraph.{{sub|mul}}
// CHECK:       return
func.func @integers_cancel(%arg0: tensor<3xi32>) -> (tensor<3xi32>, tensor<3xi32>) {
  %0 = "dlgraph.sub"(%arg0, %arg0) : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi32>
  %1 = "dlgraph.constant"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %2 = "dlgraph.broadcast"(%1) {shape = [3]} : (tensor<i32>) -> tensor<3xi32>
  %3 = "dlgraph.mul"(%arg0, %2) : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi32>
  return %0, %3 : tensor<3xi32>, tensor<3xi32>
}

// CHECK-LABEL: @infinity_minus_itself_is_nan(
// CHECK-NEXT:  dlgraph.sub
func.func @infinity_minus_itself_is_nan(%arg0: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.sub"(%arg0, %arg0) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @other_powers(
// CHECK-NOT:   dlgraph.pow
// CHECK:       return
func.func @other_powers(%arg0: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [3]} : (tensor<f32>) -> tensor<3xf32>
  %2 = "dlgraph.pow"(%arg0, %1) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %3 = "dlgraph.constant"() {value = dense<4.0> : tensor<f32>} : () -> tensor<f32>
  %4 = "dlgraph.broadcast"(%3) {shape = [3]} : (tensor<f32>) -> tensor<3xf32>
  %5 = "dlgraph.pow"(%arg0, %4) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %6 = "dlgraph.constant"() {value = dense<-1.0> : tensor<f32>} : () -> tensor<f32>
  %7 = "dlgraph.broadcast"(%6) {shape = [3]} : (tensor<f32>) -> tensor<3xf32>
  %8 = "dlgraph.pow"(%arg0, %7) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %2, %5, %8 : tensor<3xf32>, tensor<3xf32>, tensor<3xf32>
}

// CHECK-LABEL: @a_stack_is_added_up_in_place(
// CHECK-NOT:   concat
// CHECK-COUNT-2: dlgraph.add
// CHECK-NEXT:  return
func.func @a_stack_is_added_up_in_place(%arg0: tensor<1x3xf32>, %arg1: tensor<1x3xf32>) -> tensor<3xf32> {
  %0 = tensor.concat dim(0) %arg0, %arg1 : (tensor<1x3xf32>, tensor<1x3xf32>) -> tensor<2x3xf32>
  %1 = "dlgraph.reduce"(%0) {axes = [0], kind = "sum"} : (tensor<2x3xf32>) -> tensor<3xf32>
  return %1 : tensor<3xf32>
}

// CHECK-LABEL: @a_stack_of_halves_is_rounded_once(
// CHECK-NEXT:  concat
// CHECK-NEXT:  dlgraph.reduce
func.func @a_stack_of_halves_is_rounded_once(%arg0: tensor<1x3xf16>, %arg1: tensor<1x3xf16>) -> tensor<3xf16> {
  %0 = tensor.concat dim(0) %arg0, %arg1, %arg0 : (tensor<1x3xf16>, tensor<1x3xf16>, tensor<1x3xf16>) -> tensor<3x3xf16>
  %1 = "dlgraph.reduce"(%0) {axes = [0], kind = "sum"} : (tensor<3x3xf16>) -> tensor<3xf16>
  return %1 : tensor<3xf16>
}

// CHECK-LABEL: @tiled_weights_are_shared(
// CHECK-NOT:   dlgraph.broadcast
// CHECK:       equation = "aAmk,Ank->aAmn"
func.func @tiled_weights_are_shared(%arg0: tensor<6x4x2xf32>) -> tensor<6x4x1xf32> {
  %0 = "dlgraph.constant"() {value = dense<[[[1.0, 2.0], [3.0, 5.0]]]> : tensor<1x2x2xf32>} : () -> tensor<1x2x2xf32>
  %1 = "dlgraph.broadcast"(%0) {shape = [3, 2, 2]} : (tensor<1x2x2xf32>) -> tensor<3x2x2xf32>
  %2 = "dlgraph.reshape"(%1) {shape = [6, 1, 2]} : (tensor<3x2x2xf32>) -> tensor<6x1x2xf32>
  %3 = "dlgraph.contract"(%arg0, %2) {equation = "Amk,Ank->Amn"} : (tensor<6x4x2xf32>, tensor<6x1x2xf32>) -> tensor<6x4x1xf32>
  return %3 : tensor<6x4x1xf32>
}

// CHECK-LABEL: @weights_that_are_repeated_in_place_stay(
// CHECK:       equation = "Amk,Ank->Amn"
func.func @weights_that_are_repeated_in_place_stay(%arg0: tensor<6x4x2xf32>) -> tensor<6x4x1xf32> {
  %0 = "dlgraph.constant"() {value = dense<[[[1.0, 2.0]], [[3.0, 5.0]]]> : tensor<2x1x2xf32>} : () -> tensor<2x1x2xf32>
  %1 = "dlgraph.broadcast"(%0) {shape = [2, 3, 2]} : (tensor<2x1x2xf32>) -> tensor<2x3x2xf32>
  %2 = "dlgraph.reshape"(%1) {shape = [6, 1, 2]} : (tensor<2x3x2xf32>) -> tensor<6x1x2xf32>
  %3 = "dlgraph.contract"(%arg0, %2) {equation = "Amk,Ank->Amn"} : (tensor<6x4x2xf32>, tensor<6x1x2xf32>) -> tensor<6x4x1xf32>
  return %3 : tensor<6x4x1xf32>
}

// CHECK-LABEL: @a_crop_merges_with_a_pad_of_another_axis(
// CHECK:       high = [-1, 2], interior = [0, 0], low = [1, 0]
// CHECK-NEXT:  return
func.func @a_crop_merges_with_a_pad_of_another_axis(%arg0: tensor<4x4xf32>) -> tensor<4x6xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.pad"(%arg0, %0) {high = [-1, 0], interior = [0, 0], low = [1, 0]} : (tensor<4x4xf32>, tensor<f32>) -> tensor<4x4xf32>
  %2 = "dlgraph.pad"(%1, %0) {high = [0, 2], interior = [0, 0], low = [0, 0]} : (tensor<4x4xf32>, tensor<f32>) -> tensor<4x6xf32>
  return %2 : tensor<4x6xf32>
}

// CHECK-LABEL: @adjacent_slices_are_one_piece(
// CHECK:       %[[BOTH:.*]] = "dlgraph.slice"(%arg0) {shape = [2, 5], starts = [0, 1]
// CHECK:       tensor.concat dim(1) %[[BOTH]], %arg1 :
func.func @adjacent_slices_are_one_piece(%x: tensor<2x8xf32>, %y: tensor<2x1xf32>) -> tensor<2x6xf32> {
  %0 = "dlgraph.slice"(%x) {shape = [2, 2], starts = [0, 1], steps = [1, 1]} : (tensor<2x8xf32>) -> tensor<2x2xf32>
  %1 = "dlgraph.slice"(%x) {shape = [2, 3], starts = [0, 3], steps = [1, 1]} : (tensor<2x8xf32>) -> tensor<2x3xf32>
  %2 = tensor.concat dim(1) %0, %1, %y : (tensor<2x2xf32>, tensor<2x3xf32>, tensor<2x1xf32>) -> tensor<2x6xf32>
  return %2 : tensor<2x6xf32>
}

// CHECK-LABEL: @slices_of_other_rows_or_steps_stay_apart(
// CHECK:       tensor.concat dim(1) %{{.*}}, %{{.*}}, %{{.*}} :
func.func @slices_of_other_rows_or_steps_stay_apart(%x: tensor<3x8xf32>) -> tensor<2x6xf32> {
  %0 = "dlgraph.slice"(%x) {shape = [2, 2], starts = [0, 0], steps = [1, 1]} : (tensor<3x8xf32>) -> tensor<2x2xf32>
  %1 = "dlgraph.slice"(%x) {shape = [2, 2], starts = [1, 2], steps = [1, 1]} : (tensor<3x8xf32>) -> tensor<2x2xf32>
  %2 = "dlgraph.slice"(%x) {shape = [2, 2], starts = [1, 4], steps = [1, 2]} : (tensor<3x8xf32>) -> tensor<2x2xf32>
  %3 = tensor.concat dim(1) %0, %1, %2 : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x6xf32>
  return %3 : tensor<2x6xf32>
}
