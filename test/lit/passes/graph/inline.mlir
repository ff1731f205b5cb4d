// RUN: dlcomp-opt %s --split-input-file --verify-diagnostics --inline-calls | filecheck %s

// CHECK-NOT:   @twice
// CHECK-LABEL: @main(
// CHECK-NEXT:  dlgraph.add
// CHECK-NEXT:  dlgraph.add
// CHECK-NEXT:  return
func.func private @twice(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.add"(%x, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = func.call @twice(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = func.call @twice(%0) : (tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// -----

// CHECK-LABEL: @a_declaration_stays(
// CHECK-NEXT:  call @elsewhere
func.func @a_declaration_stays(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = func.call @elsewhere(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
func.func private @elsewhere(tensor<4xf32>) -> tensor<4xf32>

// -----

// CHECK-NOT:   @countdown
// CHECK-LABEL: @recursion_runs_on_a_stack(
// CHECK:       scf.while
// CHECK:       the recursion goes deeper than 10000 calls
// CHECK-NOT:   call
func.func private @countdown(%x: tensor<4xf32>, %n: index) -> tensor<4xf32> {
  %c1 = arith.constant 1 : index
  %done = arith.cmpi eq, %n, %c1 : index
  %r = scf.if %done -> tensor<4xf32> {
    scf.yield %x : tensor<4xf32>
  } else {
    %m = arith.subi %n, %c1 : index
    %0 = func.call @countdown(%x, %m) : (tensor<4xf32>, index) -> tensor<4xf32>
    scf.yield %0 : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}
func.func @recursion_runs_on_a_stack(%x: tensor<4xf32>, %n: index) -> tensor<4xf32> {
  %0 = func.call @countdown(%x, %n) : (tensor<4xf32>, index) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
