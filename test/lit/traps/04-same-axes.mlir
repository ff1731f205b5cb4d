// An op with the same-axes trait lets a transpose pass as it is. A reduction lacks the trait.
// RUN: dlcomp-opt %s --sink-views | filecheck %s

// CHECK-LABEL: @elementwise(
// CHECK-NEXT:  "dlgraph.exp"(%arg0)
// CHECK-NEXT:  return
func.func @elementwise(%arg0: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [1, 0]} : (tensor<3x3xf32>) -> tensor<3x3xf32>
  %1 = "dlgraph.exp"(%0) : (tensor<3x3xf32>) -> tensor<3x3xf32>
  %2 = "dlgraph.transpose"(%1) {perm = [1, 0]} : (tensor<3x3xf32>) -> tensor<3x3xf32>
  return %2 : tensor<3x3xf32>
}

// CHECK-LABEL: @reduction(
// CHECK-NEXT:  "dlgraph.reduce"(%arg0) {axes = [1],
// CHECK-NEXT:  return
func.func @reduction(%arg0: tensor<3x3xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [1, 0]} : (tensor<3x3xf32>) -> tensor<3x3xf32>
  %1 = "dlgraph.reduce"(%0) {axes = [0], kind = "sum"} : (tensor<3x3xf32>) -> tensor<3xf32>
  return %1 : tensor<3xf32>
}
