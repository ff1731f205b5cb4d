// Passes enter nested regions. An op there serves neither the other branch nor what follows.
// RUN: dlcomp-opt %s --simplify --graph-cse | filecheck %s

// CHECK-LABEL: @main(
// CHECK:       %[[EXP:.*]] = "dlgraph.exp"
// CHECK:       scf.if
// CHECK:       scf.if
// CHECK-NEXT:  %[[SIN:.*]] = "dlgraph.sin"
// CHECK-NEXT:  "dlgraph.mul"(%[[EXP]], %[[SIN]])
// CHECK:       else
// CHECK-NEXT:  dlgraph.sin
// CHECK:       scf.yield %[[EXP]]
// CHECK-NEXT:  }
// CHECK-NEXT:  dlgraph.sin
func.func @main(%arg0: tensor<3xf32>, %arg1: tensor<i1>) -> tensor<3xf32> {
  %0 = "dlgraph.exp"(%arg0) : (tensor<3xf32>) -> tensor<3xf32>
  %1 = "dlgraph.item"(%arg1) : (tensor<i1>) -> index
  %c0 = arith.constant 0 : index
  %2 = arith.cmpi ne, %1, %c0 : index
  %3 = scf.if %2 -> (tensor<3xf32>) {
    %c0_0 = arith.constant 0 : index
    %6 = arith.cmpi ne, %1, %c0_0 : index
    %7 = scf.if %6 -> (tensor<3xf32>) {
      %8 = "dlgraph.exp"(%arg0) : (tensor<3xf32>) -> tensor<3xf32>
      %9 = "dlgraph.neg"(%8) : (tensor<3xf32>) -> tensor<3xf32>
      %10 = "dlgraph.neg"(%9) : (tensor<3xf32>) -> tensor<3xf32>
      %11 = "dlgraph.sin"(%arg0) : (tensor<3xf32>) -> tensor<3xf32>
      %12 = "dlgraph.mul"(%10, %11) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
      scf.yield %12 : tensor<3xf32>
    } else {
      %8 = "dlgraph.sin"(%arg0) : (tensor<3xf32>) -> tensor<3xf32>
      scf.yield %8 : tensor<3xf32>
    }
    scf.yield %7 : tensor<3xf32>
  } else {
    scf.yield %0 : tensor<3xf32>
  }
  %4 = "dlgraph.sin"(%arg0) : (tensor<3xf32>) -> tensor<3xf32>
  %5 = "dlgraph.add"(%3, %4) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %5 : tensor<3xf32>
}
