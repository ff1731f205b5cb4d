// RUN: dlcomp-opt %s --convert-to-dltensor --store-tangled-views | filecheck %s

// The last axis of the result runs across rows of a dynamic length.
// CHECK-LABEL: @short_axis_across_dynamic_rows(
// CHECK:       %[[STORED:.*]] = "dlgraph.barrier"
// CHECK:       "dltensor.reshape"(%[[STORED]],
func.func @short_axis_across_dynamic_rows(%arg0: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %arg0, %c0 : tensor<?x4xf32>
  %0 = "dlgraph.transpose"(%arg0) {perm = [1, 0]} : (tensor<?x4xf32>) -> tensor<4x?xf32>
  %1 = "dlgraph.reshape"(%0, %n) {shape = ["?", 4]} : (tensor<4x?xf32>, index) -> tensor<?x4xf32>
  return %1 : tensor<?x4xf32>
}

// CHECK-LABEL: @split_of_a_static_axis_stays(
// CHECK-NOT:   barrier
// CHECK:       return
func.func @split_of_a_static_axis_stays(%arg0: tensor<4x?xf32>) -> tensor<?x2x2xf32> {
  %c1 = arith.constant 1 : index
  %n = tensor.dim %arg0, %c1 : tensor<4x?xf32>
  %0 = "dlgraph.transpose"(%arg0) {perm = [1, 0]} : (tensor<4x?xf32>) -> tensor<?x4xf32>
  %1 = "dlgraph.reshape"(%0, %n) {shape = ["?", 2, 2]} : (tensor<?x4xf32>, index) -> tensor<?x2x2xf32>
  return %1 : tensor<?x2x2xf32>
}

// CHECK-LABEL: @static_sizes_stay(
// CHECK-NOT:   barrier
// CHECK:       return
func.func @static_sizes_stay(%arg0: tensor<5x4xf32>) -> tensor<5x4xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [1, 0]} : (tensor<5x4xf32>) -> tensor<4x5xf32>
  %1 = "dlgraph.reshape"(%0) {shape = [5, 4]} : (tensor<4x5xf32>) -> tensor<5x4xf32>
  return %1 : tensor<5x4xf32>
}

// CHECK-LABEL: @padded_rows_that_are_cut_anew(
// CHECK:       %[[STORED:.*]] = "dlgraph.barrier"
// CHECK:       "dltensor.reshape"(%[[STORED]],
func.func @padded_rows_that_are_cut_anew(%arg0: tensor<4x7xf32>, %arg1: tensor<f32>) -> tensor<8x4xf32> {
  %0 = "dlgraph.pad"(%arg0, %arg1) {low = [0, 1], high = [0, 0], interior = [0, 0]} : (tensor<4x7xf32>, tensor<f32>) -> tensor<4x8xf32>
  %1 = "dlgraph.reshape"(%0) {shape = [8, 4]} : (tensor<4x8xf32>) -> tensor<8x4xf32>
  return %1 : tensor<8x4xf32>
}

// CHECK-LABEL: @padded_rows_that_are_split_stay(
// CHECK-NOT:   barrier
// CHECK:       return
func.func @padded_rows_that_are_split_stay(%arg0: tensor<4x7xf32>, %arg1: tensor<f32>) -> tensor<4x2x4xf32> {
  %0 = "dlgraph.pad"(%arg0, %arg1) {low = [0, 1], high = [0, 0], interior = [0, 0]} : (tensor<4x7xf32>, tensor<f32>) -> tensor<4x8xf32>
  %1 = "dlgraph.reshape"(%0) {shape = [4, 2, 4]} : (tensor<4x8xf32>) -> tensor<4x2x4xf32>
  return %1 : tensor<4x2x4xf32>
}

// CHECK-LABEL: @picked_elements_are_stored_and_then_transposed(
// CHECK:       %[[STORED:.*]] = "dlgraph.barrier"
// CHECK:       %[[TURNED:.*]] = "dltensor.transpose"(%[[STORED]],
// CHECK:       "dlgraph.barrier"(%[[TURNED]])
func.func @picked_elements_are_stored_and_then_transposed(%arg0: tensor<99xf32>, %arg1: tensor<4x8xi64>) -> tensor<8x4xf32> {
  %0 = "dlgraph.gather"(%arg0, %arg1) {axis = 0} : (tensor<99xf32>, tensor<4x8xi64>) -> tensor<4x8xf32>
  %1 = "dlgraph.transpose"(%0) {perm = [1, 0]} : (tensor<4x8xf32>) -> tensor<8x4xf32>
  return %1 : tensor<8x4xf32>
}

// CHECK-LABEL: @picked_rows_stay(
// CHECK-NOT:   barrier
// CHECK:       return
func.func @picked_rows_stay(%arg0: tensor<99x8xf32>, %arg1: tensor<4xi64>) -> tensor<8x4xf32> {
  %0 = "dlgraph.gather"(%arg0, %arg1) {axis = 0} : (tensor<99x8xf32>, tensor<4xi64>) -> tensor<4x8xf32>
  %1 = "dlgraph.transpose"(%0) {perm = [1, 0]} : (tensor<4x8xf32>) -> tensor<8x4xf32>
  return %1 : tensor<8x4xf32>
}

// CHECK-LABEL: @flattened_for_a_scatter(
// CHECK:       %[[STORED:.*]] = "dlgraph.barrier"
// CHECK:       "dltensor.reshape"(%[[STORED]],
func.func @flattened_for_a_scatter(%arg0: tensor<5xf32>, %arg1: tensor<4x?xi64>) -> tensor<5xf32> {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %n = tensor.dim %arg1, %c1 : tensor<4x?xi64>
  %all = arith.muli %n, %c4 : index
  %0 = "dlgraph.abs"(%arg1) : (tensor<4x?xi64>) -> tensor<4x?xi64>
  %1 = "dlgraph.reshape"(%0, %all) {shape = ["?"]} : (tensor<4x?xi64>, index) -> tensor<?xi64>
  %2 = "dlgraph.cast"(%1) {dtype = f32} : (tensor<?xi64>) -> tensor<?xf32>
  %3 = "dlgraph.reshape"(%0, %all) {shape = ["?"]} : (tensor<4x?xi64>, index) -> tensor<?xi64>
  %4 = "dlgraph.scatter"(%arg0, %3, %2) {kind = "sum"} : (tensor<5xf32>, tensor<?xi64>, tensor<?xf32>) -> tensor<5xf32>
  return %4 : tensor<5xf32>
}

// CHECK-LABEL: @dynamic_last_axis_across_rows(
// CHECK:       %[[STORED:.*]] = "dlgraph.barrier"
// CHECK:       "dltensor.reshape"(%[[STORED]],
func.func @dynamic_last_axis_across_rows(%arg0: tensor<?x4xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %n = tensor.dim %arg0, %c0 : tensor<?x4xf32>
  %count = arith.muli %n, %c4 : index
  %0 = "dlgraph.transpose"(%arg0) {perm = [1, 0]} : (tensor<?x4xf32>) -> tensor<4x?xf32>
  %1 = "dlgraph.reshape"(%0, %count) {shape = ["?"]} : (tensor<4x?xf32>, index) -> tensor<?xf32>
  return %1 : tensor<?xf32>
}

// CHECK-LABEL: @pixels_that_are_sampled_often(
// CHECK:       %[[STORED:.*]] = "dlgraph.barrier"
// CHECK:       "dltensor.reshape"(%[[STORED]],
func.func @pixels_that_are_sampled_often(%arg0: tensor<8x3x4xf32>, %arg1: tensor<40xi64>) -> tensor<40x8xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [1, 2, 0]} : (tensor<8x3x4xf32>) -> tensor<3x4x8xf32>
  %1 = "dlgraph.reshape"(%0) {shape = [12, 8]} : (tensor<3x4x8xf32>) -> tensor<12x8xf32>
  %2 = "dlgraph.gather"(%1, %arg1) {axis = 0} : (tensor<12x8xf32>, tensor<40xi64>) -> tensor<40x8xf32>
  return %2 : tensor<40x8xf32>
}

// CHECK-LABEL: @pixels_that_are_sampled_seldom_stay(
// CHECK-NOT:   barrier
// CHECK:       return
func.func @pixels_that_are_sampled_seldom_stay(%arg0: tensor<8x3x4xf32>, %arg1: tensor<5xi64>) -> tensor<5x8xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [1, 2, 0]} : (tensor<8x3x4xf32>) -> tensor<3x4x8xf32>
  %1 = "dlgraph.reshape"(%0) {shape = [12, 8]} : (tensor<3x4x8xf32>) -> tensor<12x8xf32>
  %2 = "dlgraph.gather"(%1, %arg1) {axis = 0} : (tensor<12x8xf32>, tensor<5xi64>) -> tensor<5x8xf32>
  return %2 : tensor<5x8xf32>
}
