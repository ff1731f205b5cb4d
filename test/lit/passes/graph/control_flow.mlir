// RUN: dlcomp-opt %s --simplify-control-flow | filecheck %s

// CHECK-LABEL: @decided_branch_is_inlined(
// CHECK-NOT:   scf.if
// CHECK:       dlgraph.check
// CHECK-NEXT:  dlgraph.exp
// CHECK-NEXT:  return
func.func @decided_branch_is_inlined(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<1> : tensor<i64>} : () -> tensor<i64>
  %1 = "dlgraph.item"(%0) : (tensor<i64>) -> index
  %c0 = arith.constant 0 : index
  %2 = arith.cmpi ne, %1, %c0 : index
  %3 = scf.if %2 -> (tensor<4xf32>) {
    %4 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
    %5 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
    %6 = "dlgraph.less"(%4, %5) : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %7 = "dlgraph.item"(%6) : (tensor<i1>) -> index
    "dlgraph.check"(%7) {conditions = ["?"], message = "the sum must be negative", values = []} : (index) -> ()
    %8 = "dlgraph.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %8 : tensor<4xf32>
  } else {
    %4 = "dlgraph.log"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %4 : tensor<4xf32>
  }
  return %3 : tensor<4xf32>
}

// CHECK-LABEL: @open_branch_stays(
// CHECK:       scf.if
func.func @open_branch_stays(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
  %1 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.less"(%0, %1) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %3 = "dlgraph.item"(%2) : (tensor<i1>) -> index
  %c0 = arith.constant 0 : index
  %4 = arith.cmpi ne, %3, %c0 : index
  %5 = scf.if %4 -> (tensor<4xf32>) {
    %6 = "dlgraph.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %6 : tensor<4xf32>
  } else {
    %6 = "dlgraph.log"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %6 : tensor<4xf32>
  }
  return %5 : tensor<4xf32>
}

// CHECK-LABEL: @needless_results_go(
// CHECK:       scf.if {{.*}} -> (tensor<4xf32>)
// CHECK-NEXT:  dlgraph.neg
// CHECK-NOT:   dlgraph.log
// CHECK:       return %arg0
func.func @needless_results_go(%arg0: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
  %1 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.less"(%0, %1) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %3 = "dlgraph.item"(%2) : (tensor<i1>) -> index
  %c0 = arith.constant 0 : index
  %4 = arith.cmpi ne, %3, %c0 : index
  %5:3 = scf.if %4 -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
    %6 = "dlgraph.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    %7 = "dlgraph.neg"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %6, %arg0, %7 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  } else {
    %6 = "dlgraph.log"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %6, %arg0, %arg0 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  }
  return %5#1, %5#2 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @loop_that_never_runs(
// CHECK-NEXT:  return %arg0
func.func @loop_that_never_runs(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
  %1:2 = scf.while (%arg1 = %0, %arg2 = %arg0) : (tensor<i64>, tensor<4xf32>) -> (tensor<i64>, tensor<4xf32>) {
    %2 = "dlgraph.less"(%arg1, %0) : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %3 = "dlgraph.item"(%2) : (tensor<i1>) -> index
    %c0 = arith.constant 0 : index
    %4 = arith.cmpi ne, %3, %c0 : index
    scf.condition(%4) %arg1, %arg2 : tensor<i64>, tensor<4xf32>
  } do {
  ^bb0(%arg1: tensor<i64>, %arg2: tensor<4xf32>):
    %2 = "dlgraph.constant"() {value = dense<1> : tensor<i64>} : () -> tensor<i64>
    %3 = "dlgraph.add"(%arg1, %2) : (tensor<i64>, tensor<i64>) -> tensor<i64>
    %4 = "dlgraph.exp"(%arg2) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %3, %4 : tensor<i64>, tensor<4xf32>
  }
  return %1#1 : tensor<4xf32>
}

// CHECK-LABEL: @needless_carries_go(
// CHECK:       scf.while {{.*}} -> (tensor<i64>, tensor<4xf32>) {
// CHECK-NOT:   dlgraph.exp
// CHECK:       return %{{.*}}#1, %arg0
func.func @needless_carries_go(%arg0: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = "dlgraph.constant"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
  %1:4 = scf.while (%arg1 = %0, %arg2 = %arg0, %arg3 = %arg0, %arg4 = %arg0) : (tensor<i64>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<i64>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
    %2 = "dlgraph.constant"() {value = dense<3> : tensor<i64>} : () -> tensor<i64>
    %3 = "dlgraph.less"(%arg1, %2) : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %4 = "dlgraph.item"(%3) : (tensor<i1>) -> index
    %c0 = arith.constant 0 : index
    %5 = arith.cmpi ne, %4, %c0 : index
    scf.condition(%5) %arg1, %arg2, %arg3, %arg4 : tensor<i64>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  } do {
  ^bb0(%arg1: tensor<i64>, %arg2: tensor<4xf32>, %arg3: tensor<4xf32>, %arg4: tensor<4xf32>):
    %2 = "dlgraph.constant"() {value = dense<1> : tensor<i64>} : () -> tensor<i64>
    %3 = "dlgraph.add"(%arg1, %2) : (tensor<i64>, tensor<i64>) -> tensor<i64>
    %4 = "dlgraph.mul"(%arg2, %arg3) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    %5 = "dlgraph.exp"(%arg4) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %3, %4, %arg3, %5 : tensor<i64>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  }
  return %1#1, %1#2 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @carry_that_feeds_another_stays(
// CHECK:       scf.while
// CHECK:       dlgraph.neg
func.func @carry_that_feeds_another_stays(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
  %1:3 = scf.while (%arg1 = %0, %arg2 = %arg0, %arg3 = %arg0) : (tensor<i64>, tensor<4xf32>, tensor<4xf32>) -> (tensor<i64>, tensor<4xf32>, tensor<4xf32>) {
    %2 = "dlgraph.constant"() {value = dense<3> : tensor<i64>} : () -> tensor<i64>
    %3 = "dlgraph.less"(%arg1, %2) : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %4 = "dlgraph.item"(%3) : (tensor<i1>) -> index
    %c0 = arith.constant 0 : index
    %5 = arith.cmpi ne, %4, %c0 : index
    scf.condition(%5) %arg1, %arg2, %arg3 : tensor<i64>, tensor<4xf32>, tensor<4xf32>
  } do {
  ^bb0(%arg1: tensor<i64>, %arg2: tensor<4xf32>, %arg3: tensor<4xf32>):
    %2 = "dlgraph.constant"() {value = dense<1> : tensor<i64>} : () -> tensor<i64>
    %3 = "dlgraph.add"(%arg1, %2) : (tensor<i64>, tensor<i64>) -> tensor<i64>
    %4 = "dlgraph.mul"(%arg2, %arg3) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    %5 = "dlgraph.neg"(%arg3) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %3, %4, %5 : tensor<i64>, tensor<4xf32>, tensor<4xf32>
  }
  return %1#1 : tensor<4xf32>
}

// CHECK-LABEL: @carry_that_is_checked_stays(
// CHECK:       scf.while {{.*}} -> (tensor<i64>, tensor<4xf32>, tensor<4xf32>)
// CHECK:       dlgraph.check
func.func @carry_that_is_checked_stays(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
  %1:3 = scf.while (%arg1 = %0, %arg2 = %arg0, %arg3 = %arg0) : (tensor<i64>, tensor<4xf32>, tensor<4xf32>) -> (tensor<i64>, tensor<4xf32>, tensor<4xf32>) {
    %2 = "dlgraph.constant"() {value = dense<3> : tensor<i64>} : () -> tensor<i64>
    %3 = "dlgraph.less"(%arg1, %2) : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %4 = "dlgraph.item"(%3) : (tensor<i1>) -> index
    %c0 = arith.constant 0 : index
    %5 = arith.cmpi ne, %4, %c0 : index
    scf.condition(%5) %arg1, %arg2, %arg3 : tensor<i64>, tensor<4xf32>, tensor<4xf32>
  } do {
  ^bb0(%arg1: tensor<i64>, %arg2: tensor<4xf32>, %arg3: tensor<4xf32>):
    %2 = "dlgraph.constant"() {value = dense<1> : tensor<i64>} : () -> tensor<i64>
    %3 = "dlgraph.add"(%arg1, %2) : (tensor<i64>, tensor<i64>) -> tensor<i64>
    %4 = "dlgraph.reduce"(%arg3) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
    %5 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
    %6 = "dlgraph.less"(%4, %5) : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %7 = "dlgraph.item"(%6) : (tensor<i1>) -> index
    "dlgraph.check"(%7) {conditions = ["?"], message = "the sum must be negative", values = []} : (index) -> ()
    %8 = "dlgraph.mul"(%arg2, %arg2) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    %9 = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
    %10 = "dlgraph.broadcast"(%9) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
    %11 = "dlgraph.add"(%arg3, %10) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    scf.yield %3, %8, %11 : tensor<i64>, tensor<4xf32>, tensor<4xf32>
  }
  return %1#1 : tensor<4xf32>
}
