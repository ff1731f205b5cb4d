// RUN: dlcomp-opt %s --to=memref | filecheck %s

// CHECK-LABEL: @reshape_of_an_input_is_a_view(
// CHECK-NOT:   {{call|memref.copy}}
// CHECK:       %[[VIEW:.*]] = memref.view {{.*}} to memref<?x2x3xi16>
// CHECK:       call @cumulative_{{.*}}(%[[VIEW]],
func.func @reshape_of_an_input_is_a_view(%x: tensor<?x6xf16>) -> tensor<?x2x3xf16> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x6xf16>
  %0 = "dlgraph.reshape"(%x, %n) {shape = ["?", 2, 3]} : (tensor<?x6xf16>, index) -> tensor<?x2x3xf16>
  %1 = "dlgraph.cumulative"(%0) {axis = 2, kind = "max"} : (tensor<?x2x3xf16>) -> tensor<?x2x3xf16>
  return %1 : tensor<?x2x3xf16>
}

// CHECK-LABEL: @adjacent_rows_are_a_view(
// CHECK:       %[[START:.*]] = arith.constant 48 : index
// CHECK:       %[[VIEW:.*]] = memref.view %{{.*}}[%[[START]]][]
// CHECK-NOT:   {{call @slice|memref.copy}}
// CHECK:       call @cumulative_{{.*}}(%[[VIEW]],
func.func @adjacent_rows_are_a_view(%x: tensor<8x6xf32>) -> tensor<3x6xf32> {
  %0 = "dlgraph.slice"(%x) {starts = [2, 0], steps = [1, 1], shape = [3, 6]} : (tensor<8x6xf32>) -> tensor<3x6xf32>
  %1 = "dlgraph.cumulative"(%0) {axis = 0, kind = "sum"} : (tensor<3x6xf32>) -> tensor<3x6xf32>
  return %1 : tensor<3x6xf32>
}

// CHECK-LABEL: @columns_are_not(
// CHECK:       call @slice
func.func @columns_are_not(%x: tensor<8x6xf32>) -> tensor<8x3xf32> {
  %0 = "dlgraph.slice"(%x) {starts = [0, 2], steps = [1, 1], shape = [8, 3]} : (tensor<8x6xf32>) -> tensor<8x3xf32>
  %1 = "dlgraph.cumulative"(%0) {axis = 0, kind = "sum"} : (tensor<8x3xf32>) -> tensor<8x3xf32>
  return %1 : tensor<8x3xf32>
}

// CHECK-LABEL: @slice_that_is_updated_is_copied(
// CHECK:       memref.copy
// CHECK-NEXT:  call @scatter
func.func @slice_that_is_updated_is_copied(%x: tensor<8xf32>, %at: tensor<1xi64>, %new: tensor<1xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.slice"(%x) {starts = [2], steps = [1], shape = [4]} : (tensor<8xf32>) -> tensor<4xf32>
  %1 = "dlgraph.scatter"(%0, %at, %new) {kind = "replace"} : (tensor<4xf32>, tensor<1xi64>, tensor<1xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @slice_of_what_is_updated_is_copied(
// CHECK:       memref.copy
// CHECK-NEXT:  call @scatter
func.func @slice_of_what_is_updated_is_copied(%x: tensor<8xf32>, %at: tensor<1xi64>, %new: tensor<1xf32>) -> (tensor<4xf32>, tensor<8xf32>) {
  %0 = "dlgraph.cumulative"(%x) {axis = 0, kind = "sum"} : (tensor<8xf32>) -> tensor<8xf32>
  %1 = "dlgraph.slice"(%0) {starts = [1], steps = [1], shape = [4]} : (tensor<8xf32>) -> tensor<4xf32>
  %2 = "dlgraph.scatter"(%0, %at, %new) {kind = "replace"} : (tensor<8xf32>, tensor<1xi64>, tensor<1xf32>) -> tensor<8xf32>
  return %1, %2 : tensor<4xf32>, tensor<8xf32>
}

// Each piece is in memory anyway, and the first concatenation is a piece of the second.
// CHECK-LABEL: @pieces_are_computed_where_they_are_joined(
// CHECK:       %[[WHOLE:.*]] = memref.alloc
// CHECK-NOT:   {{memref.alloc|memref.copy}}
// CHECK:       return %[[WHOLE]]
func.func @pieces_are_computed_where_they_are_joined(%x: tensor<?x5xf32>) -> tensor<?x5xf32> {
  %0 = "dlgraph.cumulative"(%x) {axis = 0, kind = "sum"} : (tensor<?x5xf32>) -> tensor<?x5xf32>
  %1 = "dlgraph.exp"(%0) : (tensor<?x5xf32>) -> tensor<?x5xf32>
  %2 = tensor.concat dim(0) %0, %1 : (tensor<?x5xf32>, tensor<?x5xf32>) -> tensor<?x5xf32>
  %3 = "dlgraph.cumulative"(%2) {axis = 0, kind = "max"} : (tensor<?x5xf32>) -> tensor<?x5xf32>
  %4 = tensor.concat dim(0) %3, %2 : (tensor<?x5xf32>, tensor<?x5xf32>) -> tensor<?x5xf32>
  return %4 : tensor<?x5xf32>
}

// CHECK-LABEL: @piece_that_is_joined_twice_is_copied_once(
// CHECK:       memref.copy
// CHECK-NOT:   memref.copy
// CHECK:       return
func.func @piece_that_is_joined_twice_is_copied_once(%x: tensor<5xf32>) -> tensor<10xf32> {
  %0 = "dlgraph.cumulative"(%x) {axis = 0, kind = "sum"} : (tensor<5xf32>) -> tensor<5xf32>
  %1 = tensor.concat dim(0) %0, %0 : (tensor<5xf32>, tensor<5xf32>) -> tensor<10xf32>
  return %1 : tensor<10xf32>
}

// CHECK-LABEL: @piece_that_outlives_an_update_is_copied(
// CHECK:       call @cumulative
// CHECK:       memref.copy
// CHECK:       call @scatter
func.func @piece_that_outlives_an_update_is_copied(%x: tensor<5xf32>, %at: tensor<1xi64>, %new: tensor<1xf32>) -> (tensor<5xf32>, tensor<10xf32>) {
  %0 = "dlgraph.cumulative"(%x) {axis = 0, kind = "sum"} : (tensor<5xf32>) -> tensor<5xf32>
  %1 = "dlgraph.exp"(%x) : (tensor<5xf32>) -> tensor<5xf32>
  %2 = tensor.concat dim(0) %0, %1 : (tensor<5xf32>, tensor<5xf32>) -> tensor<10xf32>
  %3 = "dlgraph.scatter"(%2, %at, %new) {kind = "replace"} : (tensor<10xf32>, tensor<1xi64>, tensor<1xf32>) -> tensor<10xf32>
  return %0, %3 : tensor<5xf32>, tensor<10xf32>
}
