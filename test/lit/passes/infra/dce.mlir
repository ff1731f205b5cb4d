// RUN: dlcomp-opt %s --graph-dce | filecheck %s

// CHECK-LABEL: @dead_chain_goes(
// CHECK-NEXT:  return %arg0
func.func @dead_chain_goes(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.log"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "dlgraph.exp"(%0) : (tensor<4xf32>) -> tensor<4xf32>
  return %arg0 : tensor<4xf32>
}

// CHECK-LABEL: @check_stays(
// CHECK:       dlgraph.reduce
// CHECK:       dlgraph.check
func.func @check_stays(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
  %1 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.less"(%0, %1) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %3 = "dlgraph.item"(%2) : (tensor<i1>) -> index
  "dlgraph.check"(%3) {conditions = ["?"], message = "the sum must be negative", values = []} : (index) -> ()
  return %arg0 : tensor<4xf32>
}

// CHECK-LABEL: @dead_branch_goes_with_its_captures(
// CHECK-NEXT:  return %arg0
func.func @dead_branch_goes_with_its_captures(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
  %2 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.less"(%1, %2) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %4 = "dlgraph.item"(%3) : (tensor<i1>) -> index
  %c0 = arith.constant 0 : index
  %5 = arith.cmpi ne, %4, %c0 : index
  %6 = scf.if %5 -> (tensor<4xf32>) {
    scf.yield %0 : tensor<4xf32>
  } else {
    scf.yield %arg0 : tensor<4xf32>
  }
  return %arg0 : tensor<4xf32>
}

// CHECK-LABEL: @branch_with_a_check_stays(
// CHECK:       scf.if
// CHECK:       dlgraph.check
func.func @branch_with_a_check_stays(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.neg"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "dlgraph.reduce"(%0) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
  %2 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.less"(%1, %2) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %4 = "dlgraph.item"(%3) : (tensor<i1>) -> index
  %c0 = arith.constant 0 : index
  %5 = arith.cmpi ne, %4, %c0 : index
  %6 = scf.if %5 -> (tensor<4xf32>) {
    %7 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
    %8 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
    %9 = "dlgraph.less"(%7, %8) : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %10 = "dlgraph.item"(%9) : (tensor<i1>) -> index
    "dlgraph.check"(%10) {conditions = ["?"], message = "the sum must be negative", values = []} : (index) -> ()
    scf.yield %arg0 : tensor<4xf32>
  } else {
    scf.yield %arg0 : tensor<4xf32>
  }
  return %arg0 : tensor<4xf32>
}
