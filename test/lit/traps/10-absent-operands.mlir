// Fields are read by name, whether or not a destination or a size stands among the operands.
// RUN: dlcomp-opt %s --load-pass-plugin %S/Inputs/plugin.py --print-fields | filecheck %s
// CHECK:      inputs [0] out None shape (2, 3)
// CHECK-NEXT: inputs [0] out 1 shape (2, 3)
// CHECK-NEXT: inputs [0] out None shape (2, 3)
// CHECK-NEXT: inputs [0] out 1 shape (2, 3)

func.func @main(%x: tensor<6xf32>, %out: tensor<2x3xf32>) {
  %c3 = arith.constant 3 : index
  %0 = "dlgraph.reshape"(%x) {shape = [2, 3]} : (tensor<6xf32>) -> tensor<2x3xf32>
  %1 = "dltensor.reshape"(%x, %out) {shape = [2, 3]} : (tensor<6xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %2 = "dlgraph.reshape"(%x, %c3) {shape = [2, "?"]} : (tensor<6xf32>, index) -> tensor<2x3xf32>
  %3 = "dltensor.reshape"(%x, %out, %c3) {shape = [2, "?"]} : (tensor<6xf32>, tensor<2x3xf32>, index) -> tensor<2x3xf32>
  return
}
