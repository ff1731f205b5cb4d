// RUN: dlcomp-opt %s --convert-to-dltensor | filecheck %s

// CHECK-LABEL: @destination_comes_last_and_takes_dynamic_sizes(
// CHECK:       %[[ROWS:.*]] = tensor.dim %arg0
// CHECK:       %[[OUT:.*]] = "dltensor.empty"(%[[ROWS]])
// CHECK-NEXT:  "dltensor.add"(%arg0, %arg0, %[[OUT]])
func.func @destination_comes_last_and_takes_dynamic_sizes(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %0 = "dlgraph.add"(%x, %x) : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  return %0 : tensor<?x4xf32>
}

// CHECK-LABEL: @scatter_updates_its_data(
// CHECK-NEXT:  "dltensor.scatter"(%arg0, %arg1, %arg2, %arg0)
func.func @scatter_updates_its_data(%x: tensor<8xf32>, %at: tensor<1xi64>, %new: tensor<1xf32>) -> tensor<8xf32> {
  %0 = "dlgraph.scatter"(%x, %at, %new) {kind = "replace"} : (tensor<8xf32>, tensor<1xi64>, tensor<1xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// CHECK-LABEL: @composite_with_a_kernel_stays_whole(
// CHECK:       "dltensor.softmax"
func.func @composite_with_a_kernel_stays_whole(%x: tensor<3x8xf32>) -> tensor<3x8xf32> {
  %0 = "dlgraph.softmax"(%x) {axis = 1} : (tensor<3x8xf32>) -> tensor<3x8xf32>
  return %0 : tensor<3x8xf32>
}

// CHECK-LABEL: @host_ops_get_none(
// CHECK-NEXT:  "dlgraph.constant"
// CHECK-NEXT:  "dlgraph.item"
// CHECK-NEXT:  return
func.func @host_ops_get_none() -> index {
  %0 = "dlgraph.constant"() {value = dense<3> : tensor<i64>} : () -> tensor<i64>
  %1 = "dlgraph.item"(%0) : (tensor<i64>) -> index
  return %1 : index
}
