// RUN: dlcomp-opt %s --split-input-file --verify-diagnostics --raise-to-dlgraph --graph-dce | filecheck %s

// CHECK-LABEL: @a_matmul_into_zeros_adds_nothing
// CHECK-NEXT:  dlgraph.contract
// CHECK-NEXT:  return
func.func @a_matmul_into_zeros_adds_nothing(%x: tensor<2x3xf32>, %w: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %z = arith.constant dense<0.0> : tensor<2x4xf32>
  %0 = linalg.matmul ins(%x, %w : tensor<2x3xf32>, tensor<3x4xf32>) outs(%z : tensor<2x4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// -----

// CHECK:       func.func private @loops
// CHECK:       scf.for
// CHECK:       arith.subf
// CHECK-LABEL: @a_difference_is_no_reduction
// CHECK-NOT:   dlgraph.reduce
func.func @a_difference_is_no_reduction(%x: tensor<5xf32>, %e: tensor<f32>) -> tensor<f32> {
  %0 = linalg.reduce { arith.subf } ins(%x : tensor<5xf32>) outs(%e : tensor<f32>) dimensions = [0]
  return %0 : tensor<f32>
}

// -----

// CHECK-LABEL: @dlgraph_stays
// CHECK-NEXT:  dlgraph.add
// CHECK-NEXT:  return
func.func @dlgraph_stays(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.add"(%x, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @main(%x: f32) {
  // expected-error @+1 {{cannot compile vector.print}}
  vector.print %x : f32
  return
}
