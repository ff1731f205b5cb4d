// Matching an outer op erases the ones inside it, which are still waiting for their turn.
// RUN: dlcomp-opt %s --simplify-control-flow | filecheck %s
// CHECK-LABEL: @main(
// CHECK-NEXT:  %[[SIN:.*]] = "dlgraph.sin"(%arg0)
// CHECK-NEXT:  return %[[SIN]]
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %true = arith.constant true
  %false = arith.constant false
  %0 = scf.if %true -> tensor<3xf32> {
    %1 = scf.if %false -> tensor<3xf32> {
      %2 = "dlgraph.exp"(%x) : (tensor<3xf32>) -> tensor<3xf32>
      scf.yield %2 : tensor<3xf32>
    } else {
      %2 = "dlgraph.sin"(%x) : (tensor<3xf32>) -> tensor<3xf32>
      scf.yield %2 : tensor<3xf32>
    }
    scf.yield %1 : tensor<3xf32>
  } else {
    %1 = scf.if %true -> tensor<3xf32> {
      scf.yield %x : tensor<3xf32>
    } else {
      scf.yield %x : tensor<3xf32>
    }
    scf.yield %1 : tensor<3xf32>
  }
  return %0 : tensor<3xf32>
}
