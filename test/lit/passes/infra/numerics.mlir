// RUN: dlcomp-opt %s --split-input-file --verify-diagnostics --reorder-contractions=floats=false \
// RUN:   | filecheck %s

// CHECK-LABEL: @regrouping_on_request(
// CHECK-NEXT:  "dlgraph.contract"(%arg1, %arg2)
module attributes {dlcomp.numerics = ["rounding", "regrouping"]} {
  func.func @regrouping_on_request(%arg0: tensor<8x8xf32>, %arg1: tensor<8x8xf32>, %arg2: tensor<8xf32>) -> tensor<8xf32> {
    %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "mk,kn->mn"} : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
    %1 = "dlgraph.contract"(%0, %arg2) {equation = "mk,k->m"} : (tensor<8x8xf32>, tensor<8xf32>) -> tensor<8xf32>
    return %1 : tensor<8xf32>
  }
}

// -----

// CHECK-LABEL: @no_regrouping_by_default(
// CHECK-NEXT:  "dlgraph.contract"(%arg0, %arg1)
func.func @no_regrouping_by_default(%arg0: tensor<8x8xf32>, %arg1: tensor<8x8xf32>, %arg2: tensor<8xf32>) -> tensor<8xf32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "mk,kn->mn"} : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  %1 = "dlgraph.contract"(%0, %arg2) {equation = "mk,k->m"} : (tensor<8x8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return %1 : tensor<8xf32>
}

// -----

// expected-error @below {{dlcomp.numerics must be a list of some of rounding, guarded, regrouping}}
module attributes {dlcomp.numerics = ["anything"]} {
}
