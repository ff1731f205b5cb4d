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

func.func @again(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{@again is recursive}}
  %0 = func.call @again(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
