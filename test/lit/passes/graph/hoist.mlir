// RUN: dlcomp-opt %s --hoist-invariants | filecheck %s

// CHECK-LABEL: @what_both_branches_compute(
// CHECK:       dlgraph.exp
// CHECK-NEXT:  dlgraph.tanh
// CHECK-NEXT:  scf.if
// CHECK-NEXT:  dlgraph.neg
// CHECK:       else
// CHECK-NEXT:  dlgraph.log
func.func @what_both_branches_compute(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
  %1 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.less"(%0, %1) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %3 = "dlgraph.item"(%2) : (tensor<i1>) -> index
  %c0 = arith.constant 0 : index
  %4 = arith.cmpi ne, %3, %c0 : index
  %5 = scf.if %4 -> (tensor<4xf32>) {
    %6 = "dlgraph.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    %7 = "dlgraph.tanh"(%6) : (tensor<4xf32>) -> tensor<4xf32>
    %8 = "dlgraph.neg"(%7) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %8 : tensor<4xf32>
  } else {
    %6 = "dlgraph.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    %7 = "dlgraph.tanh"(%6) : (tensor<4xf32>) -> tensor<4xf32>
    %8 = "dlgraph.log"(%7) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %8 : tensor<4xf32>
  }
  return %5 : tensor<4xf32>
}

// CHECK-LABEL: @check_in_both_branches(
// CHECK:       dlgraph.check
// CHECK-NEXT:  dlgraph.exp
// CHECK-NEXT:  scf.if
func.func @check_in_both_branches(%arg0: tensor<4xf32>, %arg1: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.reduce"(%arg1) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
  %1 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.less"(%0, %1) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %3 = "dlgraph.item"(%2) : (tensor<i1>) -> index
  %c0 = arith.constant 0 : index
  %4 = arith.cmpi ne, %3, %c0 : index
  %5 = scf.if %4 -> (tensor<4xf32>) {
    %6 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
    %7 = "dlgraph.less"(%6, %1) : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %8 = "dlgraph.item"(%7) : (tensor<i1>) -> index
    "dlgraph.check"(%8) {conditions = ["?"], message = "the sum must be negative", values = []} : (index) -> ()
    %9 = "dlgraph.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    %10 = "dlgraph.neg"(%9) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %10 : tensor<4xf32>
  } else {
    %6 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
    %7 = "dlgraph.less"(%6, %1) : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %8 = "dlgraph.item"(%7) : (tensor<i1>) -> index
    "dlgraph.check"(%8) {conditions = ["?"], message = "the sum must be negative", values = []} : (index) -> ()
    %9 = "dlgraph.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %9 : tensor<4xf32>
  }
  return %5 : tensor<4xf32>
}

// CHECK-LABEL: @check_in_one_branch(
// CHECK:       scf.if
// CHECK:       dlgraph.check
// CHECK-NEXT:  dlgraph.exp
func.func @check_in_one_branch(%arg0: tensor<4xf32>, %arg1: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.reduce"(%arg1) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
  %1 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.less"(%0, %1) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %3 = "dlgraph.item"(%2) : (tensor<i1>) -> index
  %c0 = arith.constant 0 : index
  %4 = arith.cmpi ne, %3, %c0 : index
  %5 = scf.if %4 -> (tensor<4xf32>) {
    %6 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<4xf32>) -> tensor<f32>
    %7 = "dlgraph.less"(%6, %1) : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %8 = "dlgraph.item"(%7) : (tensor<i1>) -> index
    "dlgraph.check"(%8) {conditions = ["?"], message = "the sum must be negative", values = []} : (index) -> ()
    %9 = "dlgraph.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    %10 = "dlgraph.neg"(%9) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %10 : tensor<4xf32>
  } else {
    %6 = "dlgraph.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %6 : tensor<4xf32>
  }
  return %5 : tensor<4xf32>
}

// CHECK-LABEL: @invariant_leaves_the_loop(
// CHECK:       dlgraph.exp
// CHECK-NEXT:  dlgraph.tanh
// CHECK:       scf.while
func.func @invariant_leaves_the_loop(%arg0: tensor<?xf32> {dlcomp.axes = ["n"]}) -> tensor<?xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %arg0, %c0 : tensor<?xf32>
  %1 = "dlgraph.broadcast"(%0, %dim) {shape = ["?"]} : (tensor<f32>, index) -> tensor<?xf32>
  %2 = "dlgraph.less"(%arg0, %1) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xi1>
  %3 = "dlgraph.cast"(%2) : (tensor<?xi1>) -> tensor<?xi64>
  %4 = "dlgraph.reduce"(%3) {axes = [0], kind = "sum"} : (tensor<?xi64>) -> tensor<i64>
  %5 = "dlgraph.constant"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
  %6:2 = scf.while (%arg1 = %5, %arg2 = %arg0) : (tensor<i64>, tensor<?xf32>) -> (tensor<i64>, tensor<?xf32>) {
    %7 = "dlgraph.less"(%arg1, %4) : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %8 = "dlgraph.item"(%7) : (tensor<i1>) -> index
    %9 = arith.cmpi ne, %8, %c0 : index
    scf.condition(%9) %arg1, %arg2 : tensor<i64>, tensor<?xf32>
  } do {
  ^bb0(%arg1: tensor<i64>, %arg2: tensor<?xf32>):
    %7 = "dlgraph.constant"() {value = dense<1> : tensor<i64>} : () -> tensor<i64>
    %8 = "dlgraph.add"(%arg1, %7) : (tensor<i64>, tensor<i64>) -> tensor<i64>
    %9 = "dlgraph.exp"(%arg0) : (tensor<?xf32>) -> tensor<?xf32>
    %10 = "dlgraph.tanh"(%9) : (tensor<?xf32>) -> tensor<?xf32>
    %dim_0 = tensor.dim %arg2, %c0 : tensor<?xf32>
    %c1 = arith.constant 1 : index
    %11 = arith.cmpi eq, %dim_0, %c1 : index
    %12 = arith.select %11, %dim, %dim_0 : index
    %13 = arith.cmpi eq, %12, %dim_0 : index
    %14 = arith.select %13, %c1, %c0 : index
    %15 = arith.select %11, %c1, %c0 : index
    %16 = arith.maxsi %14, %15 : index
    "dlgraph.check"(%16, %dim_0, %12) {conditions = ["?"], message = "cannot broadcast an axis of size {} to size {}", values = ["?", "?"]} : (index, index, index) -> ()
    %17 = "dlgraph.broadcast"(%arg2, %12) {shape = ["?"]} : (tensor<?xf32>, index) -> tensor<?xf32>
    %18 = arith.cmpi eq, %12, %dim : index
    %19 = arith.select %18, %c1, %c0 : index
    %20 = arith.cmpi eq, %dim, %c1 : index
    %21 = arith.select %20, %c1, %c0 : index
    %22 = arith.maxsi %19, %21 : index
    "dlgraph.check"(%22, %dim, %12) {conditions = ["?"], message = "cannot broadcast an axis of size {} to size {}", values = ["?", "?"]} : (index, index, index) -> ()
    %23 = "dlgraph.broadcast"(%10, %12) {shape = ["?"]} : (tensor<?xf32>, index) -> tensor<?xf32>
    %24 = "dlgraph.add"(%17, %23) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    scf.yield %8, %24 : tensor<i64>, tensor<?xf32>
  }
  return %6#1 : tensor<?xf32>
}

// CHECK-LABEL: @varying_op_stays(
// CHECK:       scf.while
// CHECK:       dlgraph.tanh
func.func @varying_op_stays(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %2 = "dlgraph.less"(%arg0, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  %3 = "dlgraph.cast"(%2) : (tensor<4xi1>) -> tensor<4xi64>
  %4 = "dlgraph.reduce"(%3) {axes = [0], kind = "sum"} : (tensor<4xi64>) -> tensor<i64>
  %5 = "dlgraph.constant"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
  %6:2 = scf.while (%arg1 = %5, %arg2 = %arg0) : (tensor<i64>, tensor<4xf32>) -> (tensor<i64>, tensor<4xf32>) {
    %7 = "dlgraph.less"(%arg1, %4) : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %8 = "dlgraph.item"(%7) : (tensor<i1>) -> index
    %c0 = arith.constant 0 : index
    %9 = arith.cmpi ne, %8, %c0 : index
    scf.condition(%9) %arg1, %arg2 : tensor<i64>, tensor<4xf32>
  } do {
  ^bb0(%arg1: tensor<i64>, %arg2: tensor<4xf32>):
    %7 = "dlgraph.constant"() {value = dense<1> : tensor<i64>} : () -> tensor<i64>
    %8 = "dlgraph.add"(%arg1, %7) : (tensor<i64>, tensor<i64>) -> tensor<i64>
    %9 = "dlgraph.tanh"(%arg2) : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %8, %9 : tensor<i64>, tensor<4xf32>
  }
  return %6#1 : tensor<4xf32>
}

// CHECK-LABEL: @guarded_op_stays(
// CHECK:       scf.while
// CHECK:       dlgraph.check
// CHECK-NEXT:  dlgraph.contract
func.func @guarded_op_stays(%arg0: tensor<?xf32> {dlcomp.axes = ["m"]}, %arg1: tensor<?xf32> {dlcomp.axes = ["n"]}) -> tensor<f32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %arg0, %c0 : tensor<?xf32>
  %1 = "dlgraph.broadcast"(%0, %dim) {shape = ["?"]} : (tensor<f32>, index) -> tensor<?xf32>
  %2 = "dlgraph.less"(%arg0, %1) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xi1>
  %3 = "dlgraph.cast"(%2) : (tensor<?xi1>) -> tensor<?xi64>
  %4 = "dlgraph.reduce"(%3) {axes = [0], kind = "sum"} : (tensor<?xi64>) -> tensor<i64>
  %5 = "dlgraph.constant"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
  %6:2 = scf.while (%arg2 = %5, %arg3 = %0) : (tensor<i64>, tensor<f32>) -> (tensor<i64>, tensor<f32>) {
    %7 = "dlgraph.less"(%arg2, %4) : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %8 = "dlgraph.item"(%7) : (tensor<i1>) -> index
    %9 = arith.cmpi ne, %8, %c0 : index
    scf.condition(%9) %arg2, %arg3 : tensor<i64>, tensor<f32>
  } do {
  ^bb0(%arg2: tensor<i64>, %arg3: tensor<f32>):
    %7 = "dlgraph.constant"() {value = dense<1> : tensor<i64>} : () -> tensor<i64>
    %8 = "dlgraph.add"(%arg2, %7) : (tensor<i64>, tensor<i64>) -> tensor<i64>
    %dim_0 = tensor.dim %arg1, %c0 : tensor<?xf32>
    %9 = arith.cmpi eq, %dim_0, %dim : index
    %c1 = arith.constant 1 : index
    %10 = arith.select %9, %c1, %c0 : index
    "dlgraph.check"(%10, %dim, %dim_0) {conditions = ["?"], message = "the sizes of two paired axes must be equal, but are {} and {}", values = ["?", "?"]} : (index, index, index) -> ()
    %11 = "dlgraph.contract"(%arg0, %arg1) {equation = "k,k->"} : (tensor<?xf32>, tensor<?xf32>) -> tensor<f32>
    %12 = "dlgraph.add"(%arg3, %11) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    scf.yield %8, %12 : tensor<i64>, tensor<f32>
  }
  return %6#1 : tensor<f32>
}

// CHECK-LABEL: @huge_result_stays(
// CHECK:       scf.while
// CHECK:       dlgraph.iota
// CHECK:       dlgraph.exp
func.func @huge_result_stays(%arg0: tensor<?xf32> {dlcomp.axes = ["n"]}) -> tensor<f32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %arg0, %c0 : tensor<?xf32>
  %1 = "dlgraph.broadcast"(%0, %dim) {shape = ["?"]} : (tensor<f32>, index) -> tensor<?xf32>
  %2 = "dlgraph.less"(%arg0, %1) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xi1>
  %3 = "dlgraph.cast"(%2) : (tensor<?xi1>) -> tensor<?xi64>
  %4 = "dlgraph.reduce"(%3) {axes = [0], kind = "sum"} : (tensor<?xi64>) -> tensor<i64>
  %5 = "dlgraph.constant"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
  %6:2 = scf.while (%arg1 = %5, %arg2 = %0) : (tensor<i64>, tensor<f32>) -> (tensor<i64>, tensor<f32>) {
    %7 = "dlgraph.less"(%arg1, %4) : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %8 = "dlgraph.item"(%7) : (tensor<i1>) -> index
    %9 = arith.cmpi ne, %8, %c0 : index
    scf.condition(%9) %arg1, %arg2 : tensor<i64>, tensor<f32>
  } do {
  ^bb0(%arg1: tensor<i64>, %arg2: tensor<f32>):
    %7 = "dlgraph.constant"() {value = dense<1> : tensor<i64>} : () -> tensor<i64>
    %8 = "dlgraph.add"(%arg1, %7) : (tensor<i64>, tensor<i64>) -> tensor<i64>
    %9 = "dlgraph.iota"(%dim, %dim) {axis = 0 : i64, shape = ["?", "?"]} : (index, index) -> tensor<?x?xi64>
    %10 = "dlgraph.reduce"(%9) {axes = [0, 1], kind = "sum"} : (tensor<?x?xi64>) -> tensor<i64>
    %11 = "dlgraph.cast"(%10) : (tensor<i64>) -> tensor<f32>
    %12 = "dlgraph.add"(%arg2, %11) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %13 = "dlgraph.broadcast"(%arg0, %dim, %dim) {shape = ["?", "?"]} : (tensor<?xf32>, index, index) -> tensor<?x?xf32>
    %14 = "dlgraph.exp"(%13) : (tensor<?x?xf32>) -> tensor<?x?xf32>
    %15 = "dlgraph.reduce"(%14) {axes = [0, 1], kind = "sum"} : (tensor<?x?xf32>) -> tensor<f32>
    %16 = "dlgraph.add"(%12, %15) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    scf.yield %8, %16 : tensor<i64>, tensor<f32>
  }
  return %6#1 : tensor<f32>
}

// CHECK-LABEL: @draw_stays(
// CHECK:       scf.while
// CHECK:       dlgraph.draw
func.func @draw_stays(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %2 = "dlgraph.less"(%arg0, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  %3 = "dlgraph.cast"(%2) : (tensor<4xi1>) -> tensor<4xi64>
  %4 = "dlgraph.reduce"(%3) {axes = [0], kind = "sum"} : (tensor<4xi64>) -> tensor<i64>
  %5 = "dlgraph.constant"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
  %6:2 = scf.while (%arg1 = %5, %arg2 = %arg0) : (tensor<i64>, tensor<4xf32>) -> (tensor<i64>, tensor<4xf32>) {
    %7 = "dlgraph.less"(%arg1, %4) : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %8 = "dlgraph.item"(%7) : (tensor<i1>) -> index
    %c0 = arith.constant 0 : index
    %9 = arith.cmpi ne, %8, %c0 : index
    scf.condition(%9) %arg1, %arg2 : tensor<i64>, tensor<4xf32>
  } do {
  ^bb0(%arg1: tensor<i64>, %arg2: tensor<4xf32>):
    %7 = "dlgraph.constant"() {value = dense<1> : tensor<i64>} : () -> tensor<i64>
    %8 = "dlgraph.add"(%arg1, %7) : (tensor<i64>, tensor<i64>) -> tensor<i64>
    %9 = "dlgraph.draw"() {repeatable = 1 : i64} : () -> index
    %10 = "dlgraph.draw"() {repeatable = 1 : i64} : () -> index
    %c-1 = arith.constant -1 : index
    %11 = arith.muli %10, %c-1 : index
    %12 = arith.addi %11, %9 : index
    %13 = "dlgraph.from_sizes"(%12) {values = ["?"]} : (index) -> tensor<1xi64>
    %14 = "dlgraph.reshape"(%13) {shape = []} : (tensor<1xi64>) -> tensor<i64>
    %15 = "dlgraph.cast"(%14) : (tensor<i64>) -> tensor<f32>
    %16 = "dlgraph.broadcast"(%15) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
    %17 = "dlgraph.add"(%arg2, %16) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    scf.yield %8, %17 : tensor<i64>, tensor<4xf32>
  }
  return %6#1 : tensor<4xf32>
}

// CHECK-LABEL: @invariant_leaves_a_counted_loop(
// CHECK:       dlgraph.exp
// CHECK-NEXT:  scf.for
// CHECK-NEXT:  dlgraph.add
func.func @invariant_leaves_a_counted_loop(%x: tensor<3xf32>, %count: tensor<i64>) -> tensor<3xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = "dlgraph.item"(%count) : (tensor<i64>) -> index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %x) -> tensor<3xf32> {
    %1 = "dlgraph.exp"(%x) : (tensor<3xf32>) -> tensor<3xf32>
    %2 = "dlgraph.add"(%sum, %1) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
    scf.yield %2 : tensor<3xf32>
  }
  return %0 : tensor<3xf32>
}
