// RUN: dlcomp-opt %s --graph-cse | filecheck %s

// CHECK-LABEL: @equal_ops_merge(
// CHECK-NEXT:  dlgraph.exp
// CHECK-NEXT:  return %0, %0
func.func @equal_ops_merge(%arg0: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = "dlgraph.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "dlgraph.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @commuted_operands_merge(
// CHECK:       return %0, %0
func.func @commuted_operands_merge(%arg0: tensor<4xf32>, %arg1: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = "dlgraph.add"(%arg0, %arg1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = "dlgraph.add"(%arg1, %arg0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @swapped_operands_stay(
// CHECK:       return %0, %1
func.func @swapped_operands_stay(%arg0: tensor<4xf32>, %arg1: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = "dlgraph.sub"(%arg0, %arg1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = "dlgraph.sub"(%arg1, %arg0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @other_attributes_stay(
// CHECK:       return %0, %1
func.func @other_attributes_stay(%arg0: tensor<4xf32>) -> (tensor<f32>, tensor<f32>) {
  %0 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "max"} : (tensor<4xf32>) -> tensor<f32>
  %1 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "min"} : (tensor<4xf32>) -> tensor<f32>
  return %0, %1 : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @other_result_types_stay(
// CHECK:       return %0, %1
func.func @other_result_types_stay(%arg0: tensor<4xf32>) -> (tensor<4xi32>, tensor<4xi64>) {
  %0 = "dlgraph.cast"(%arg0) : (tensor<4xf32>) -> tensor<4xi32>
  %1 = "dlgraph.cast"(%arg0) : (tensor<4xf32>) -> tensor<4xi64>
  return %0, %1 : tensor<4xi32>, tensor<4xi64>
}

// CHECK-LABEL: @zeros_of_either_sign_stay(
// CHECK:       return %0, %1
func.func @zeros_of_either_sign_stay() -> (tensor<f32>, tensor<f32>) {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.constant"() {value = dense<-0.0> : tensor<f32>} : () -> tensor<f32>
  return %0, %1 : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @draws_stay(
// CHECK:       dlgraph.draw
// CHECK-NEXT:  dlgraph.draw
func.func @draws_stay() -> tensor<1xi64> {
  %0 = "dlgraph.draw"() {repeatable = 1 : i64} : () -> index
  %1 = "dlgraph.draw"() {repeatable = 1 : i64} : () -> index
  %c-1 = arith.constant -1 : index
  %2 = arith.muli %1, %c-1 : index
  %3 = arith.addi %2, %0 : index
  %4 = "dlgraph.from_sizes"(%3) {values = ["?"]} : (index) -> tensor<1xi64>
  return %4 : tensor<1xi64>
}

// CHECK-LABEL: @repeated_check_goes(
// CHECK:       dlgraph.check
// CHECK-NEXT:  return
func.func @repeated_check_goes(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
  %1 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.less"(%0, %1) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %3 = "dlgraph.item"(%2) : (tensor<i1>) -> index
  "dlgraph.check"(%3) {conditions = ["?"], message = "the sum must be negative", values = []} : (index) -> ()
  %4 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
  %5 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %6 = "dlgraph.less"(%4, %5) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %7 = "dlgraph.item"(%6) : (tensor<i1>) -> index
  "dlgraph.check"(%7) {conditions = ["?"], message = "the sum must be negative", values = []} : (index) -> ()
  return %arg0 : tensor<4xf32>
}

// CHECK-LABEL: @branch_reuses_outer_op(
// CHECK:       scf.if
// CHECK-NEXT:  scf.yield %0
func.func @branch_reuses_outer_op(%arg0: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = "dlgraph.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
  %2 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.less"(%1, %2) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %4 = "dlgraph.item"(%3) : (tensor<i1>) -> index
  %c0 = arith.constant 0 : index
  %5 = arith.cmpi ne, %4, %c0 : index
  %6 = scf.if %5 -> (tensor<4xf32>) {
    %7 = "dlgraph.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %7 : tensor<4xf32>
  } else {
    scf.yield %arg0 : tensor<4xf32>
  }
  return %0, %6 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @op_in_branch_is_not_reused(
// CHECK:       dlgraph.exp
// CHECK:       else
// CHECK-NEXT:  dlgraph.exp
// CHECK:       scf.yield
// CHECK:       dlgraph.exp
func.func @op_in_branch_is_not_reused(%arg0: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
  %1 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.less"(%0, %1) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %3 = "dlgraph.item"(%2) : (tensor<i1>) -> index
  %c0 = arith.constant 0 : index
  %4 = arith.cmpi ne, %3, %c0 : index
  %5 = scf.if %4 -> (tensor<4xf32>) {
    %7 = "dlgraph.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %7 : tensor<4xf32>
  } else {
    %7 = "dlgraph.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %7 : tensor<4xf32>
  }
  %6 = "dlgraph.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
  return %5, %6 : tensor<4xf32>, tensor<4xf32>
}
