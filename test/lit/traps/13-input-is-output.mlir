// A kernel has one argument for reading the value and another for writing, though they are one.
// RUN: dlcomp-opt %s --convert-to-dltensor --fuse | filecheck %s
// CHECK:       func.func private @transpose_
// CHECK-NEXT:  "dltensor.transpose"(%arg0, %arg1)
// CHECK-LABEL: @transposed_onto_itself(
// CHECK:       %[[A:.*]] = call @exp_
// CHECK-NEXT:  call @transpose_{{.*}}(%[[A]], %[[A]])
func.func @transposed_onto_itself(%x: tensor<20x20xf32>) -> tensor<20x20xf32> {
  %0 = "dlgraph.exp"(%x) : (tensor<20x20xf32>) -> tensor<20x20xf32>
  %1 = "dltensor.transpose"(%0, %0) {perm = [1, 0]} : (tensor<20x20xf32>, tensor<20x20xf32>) -> tensor<20x20xf32>
  return %1 : tensor<20x20xf32>
}

// CHECK:       func.func private @scatter_
// CHECK-NEXT:  "dltensor.scatter"(%arg2, %arg0, %arg1, %arg2)
// CHECK-LABEL: @scattered_into_itself(
// CHECK:       %[[A:.*]] = call @tanh_
// CHECK:       call @scatter_{{.*}}(%{{.*}}, %[[A]], %[[A]])
func.func @scattered_into_itself(%x: tensor<3x5xf32>) -> tensor<3x5xf32> {
  %0 = "dlgraph.tanh"(%x) : (tensor<3x5xf32>) -> tensor<3x5xf32>
  %at = "dlgraph.constant"() {value = dense<[1, 2, 0]> : tensor<3xi64>} : () -> tensor<3xi64>
  %1 = "dlgraph.scatter"(%0, %at, %0) {kind = "replace"} : (tensor<3x5xf32>, tensor<3xi64>, tensor<3x5xf32>) -> tensor<3x5xf32>
  return %1 : tensor<3x5xf32>
}
