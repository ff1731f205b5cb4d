// RUN: dlcomp-opt %s --convert-to-dltensor | filecheck %s

// CHECK-LABEL: @destination_comes_last(
// CHECK:       %[[OUT:.*]] = "dltensor.empty"() {shape = [2, 3]}
// CHECK-NEXT:  "dltensor.sub"(%arg0, %arg1, %[[OUT]])
func.func @destination_comes_last(%arg0: tensor<2x3xf32>, %arg1: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "dlgraph.sub"(%arg0, %arg1) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @dynamic_size_is_an_operand(
// CHECK:       %[[N:.*]] = tensor.dim %arg0
// CHECK-NEXT:  "dltensor.empty"(%[[N]]) {shape = [3, "?"]}
func.func @dynamic_size_is_an_operand(%arg0: tensor<?x3xf32> {dlcomp.axes = ["n", ""]}) -> tensor<3x?xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [1, 0]} : (tensor<?x3xf32>) -> tensor<3x?xf32>
  return %0 : tensor<3x?xf32>
}

// CHECK-LABEL: @scatter_updates_its_data(
// CHECK-NEXT:  "dltensor.scatter"(%arg0, %arg1, %arg2, %arg0)
func.func @scatter_updates_its_data(%arg0: tensor<5xf32>, %arg1: tensor<2xi64>, %arg2: tensor<2xf32>) -> tensor<5xf32> {
  %0 = "dlgraph.scatter"(%arg0, %arg1, %arg2) {kind = "replace"} : (tensor<5xf32>, tensor<2xi64>, tensor<2xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: @constant_and_concat_have_no_destination(
// CHECK-NEXT:  dlgraph.constant
// CHECK-NEXT:  tensor.concat
// CHECK-NEXT:  return
func.func @constant_and_concat_have_no_destination(%arg0: tensor<3xf32>) -> tensor<5xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<2xf32>} : () -> tensor<2xf32>
  %concat = tensor.concat dim(0) %arg0, %0 : (tensor<3xf32>, tensor<2xf32>) -> tensor<5xf32>
  return %concat : tensor<5xf32>
}

// CHECK-LABEL: @composite_with_a_kernel_stays_whole(
// CHECK-NEXT:  dltensor.empty
// CHECK-NEXT:  dltensor.softmax
// CHECK-NEXT:  return
func.func @composite_with_a_kernel_stays_whole(%arg0: tensor<2x5xf32>) -> tensor<2x5xf32> {
  %0 = "dlgraph.softmax"(%arg0) {axis = 1} : (tensor<2x5xf32>) -> tensor<2x5xf32>
  return %0 : tensor<2x5xf32>
}
