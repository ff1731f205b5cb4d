// Replacing all uses but some: the new ops keep the old value without being listed.
// RUN: dlcomp-opt %s --load-pass-plugin %S/Inputs/plugin.py --negate-twice | filecheck %s

// CHECK-LABEL: @main(
// CHECK-NEXT:  %[[OLD:.*]] = "dlgraph.tanh"
// CHECK-NEXT:  %[[HALF:.*]] = "dlgraph.neg"(%[[OLD]])
// CHECK-NEXT:  %[[NEW:.*]] = "dlgraph.neg"(%[[HALF]])
// CHECK-NEXT:  "dlgraph.mul"(%[[NEW]], %[[NEW]])
// CHECK-NEXT:  return %[[OLD]],
func.func @main(%arg0: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %0 = "dlgraph.tanh"(%arg0) : (tensor<3xf32>) -> tensor<3xf32>
  %1 = "dlgraph.mul"(%0, %0) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %0, %1 : tensor<3xf32>, tensor<3xf32>
}
