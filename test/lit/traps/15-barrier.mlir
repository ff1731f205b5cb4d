// A barrier has no destination and is in no kernel, and nothing moves across it.
// RUN: dlcomp-opt %s --to=dltensor | grep -E 'func @|call|barrier|scf.|return' | filecheck %s

// CHECK-LABEL: @not_fused(
// CHECK-NEXT:  call @exp_
// CHECK-NEXT:  dlgraph.barrier
// CHECK-NEXT:  call @tanh_
func.func @not_fused(%arg0: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.exp"(%arg0) : (tensor<3xf32>) -> tensor<3xf32>
  %1 = "dlgraph.barrier"(%0) : (tensor<3xf32>) -> tensor<3xf32>
  %2 = "dlgraph.tanh"(%1) : (tensor<3xf32>) -> tensor<3xf32>
  return %2 : tensor<3xf32>
}

// CHECK-LABEL: @not_cancelled(
// CHECK-NEXT:  call @transpose_
// CHECK-NEXT:  dlgraph.barrier
// CHECK-NEXT:  call @transpose_
func.func @not_cancelled(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [1, 0]} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %1 = "dlgraph.barrier"(%0) : (tensor<3x2xf32>) -> tensor<3x2xf32>
  %2 = "dlgraph.transpose"(%1) {perm = [1, 0]} : (tensor<3x2xf32>) -> tensor<2x3xf32>
  return %2 : tensor<2x3xf32>
}

// CHECK-LABEL: @not_folded_or_merged(
// CHECK-NEXT:  dlgraph.barrier
// CHECK-NEXT:  dlgraph.barrier
// CHECK-NEXT:  call @mul_
func.func @not_folded_or_merged(%arg0: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<3xf32>} : () -> tensor<3xf32>
  %1 = "dlgraph.barrier"(%0) : (tensor<3xf32>) -> tensor<3xf32>
  %2 = "dlgraph.barrier"(%0) : (tensor<3xf32>) -> tensor<3xf32>
  %3 = "dlgraph.mul"(%1, %2) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %3 : tensor<3xf32>
}

// CHECK-LABEL: @not_hoisted(
// CHECK-NEXT:  scf.if
// CHECK-NEXT:  dlgraph.barrier
// CHECK-NEXT:  call @sin_
func.func @not_hoisted(%arg0: tensor<3xf32>, %arg1: tensor<i1>) -> tensor<3xf32> {
  %0 = "dlgraph.item"(%arg1) : (tensor<i1>) -> index
  %c0 = arith.constant 0 : index
  %1 = arith.cmpi ne, %0, %c0 : index
  %2 = scf.if %1 -> (tensor<3xf32>) {
    %3 = "dlgraph.barrier"(%arg0) : (tensor<3xf32>) -> tensor<3xf32>
    %4 = "dlgraph.sin"(%3) : (tensor<3xf32>) -> tensor<3xf32>
    scf.yield %4 : tensor<3xf32>
  } else {
    %3 = "dlgraph.barrier"(%arg0) : (tensor<3xf32>) -> tensor<3xf32>
    %4 = "dlgraph.sin"(%3) : (tensor<3xf32>) -> tensor<3xf32>
    %5 = "dlgraph.neg"(%4) : (tensor<3xf32>) -> tensor<3xf32>
    scf.yield %5 : tensor<3xf32>
  }
  return %2 : tensor<3xf32>
}
