// New ops stand where the op that they replace stood, in the order that they were built.
// RUN: dlcomp-opt %s --load-pass-plugin %S/Inputs/plugin.py --expand-tanh | filecheck %s

// CHECK-LABEL: @main(
// CHECK-NEXT:  dlgraph.add
// CHECK-NEXT:  dlgraph.exp
// CHECK-NEXT:  dlgraph.constant
// CHECK-NEXT:  dlgraph.sub
// CHECK-NEXT:  dlgraph.constant
// CHECK-NEXT:  dlgraph.add
// CHECK-NEXT:  dlgraph.div
// CHECK-NEXT:  dlgraph.sin
func.func @main(%arg0: tensor<f32>) -> tensor<f32> {
  %0 = "dlgraph.tanh"(%arg0) : (tensor<f32>) -> tensor<f32>
  %1 = "dlgraph.sin"(%0) : (tensor<f32>) -> tensor<f32>
  return %1 : tensor<f32>
}
