// An attribute has "?" for a dynamic size, whose value is an operand.
// RUN: dlcomp-opt %s --convert-to-dltensor --graph-cse | filecheck %s

// CHECK-LABEL: @main(
// CHECK:       %[[N:.*]] = arith.muli
// CHECK:       %[[OUT:.*]] = "dltensor.empty"(%[[N]]) {shape = [2, "?"]}
// CHECK:       "dltensor.reshape"(%arg0, %[[OUT]], %[[N]]) {shape = [2, "?"]}
func.func @main(%arg0: tensor<?x6xf32> {dlcomp.axes = ["n", ""]}) -> tensor<2x?xf32> {
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %arg0, %c0 : tensor<?x6xf32>
  %c3 = arith.constant 3 : index
  %0 = arith.muli %dim, %c3 : index
  %1 = "dlgraph.reshape"(%arg0, %0) {shape = [2, "?"]} : (tensor<?x6xf32>, index) -> tensor<2x?xf32>
  return %1 : tensor<2x?xf32>
}
