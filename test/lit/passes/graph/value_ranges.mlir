// RUN: dlcomp-opt %s --use-value-ranges | filecheck %s

// CHECK-LABEL: @positions_need_no_check(
// CHECK-NOT:   dlgraph.{{check|reduce|less}}
// CHECK:       return
func.func @positions_need_no_check(%arg0: tensor<?xf32> {dlcomp.axes = ["n"]}) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %arg0, %c0 : tensor<?xf32>
  %0 = "dlgraph.iota"(%dim) {axis = 0 : i64, shape = ["?"]} : (index) -> tensor<?xi64>
  %1 = "dlgraph.reduce"(%0) {axes = [0], kind = "min"} : (tensor<?xi64>) -> tensor<i64>
  %2 = "dlgraph.item"(%1) : (tensor<i64>) -> index
  %3 = "dlgraph.reduce"(%0) {axes = [0], kind = "max"} : (tensor<?xi64>) -> tensor<i64>
  %4 = "dlgraph.item"(%3) : (tensor<i64>) -> index
  %c-1 = arith.constant -1 : index
  %5 = arith.muli %dim, %c-1 : index
  %6 = arith.cmpi sle, %5, %2 : index
  %c1 = arith.constant 1 : index
  %7 = arith.select %6, %c1, %c0 : index
  "dlgraph.check"(%7, %2, %dim) {conditions = ["?"], message = "index {} is out of range for an axis of size {}", values = ["?", "?"]} : (index, index, index) -> ()
  %8 = arith.addi %dim, %c-1 : index
  %9 = arith.cmpi sle, %4, %8 : index
  %10 = arith.select %9, %c1, %c0 : index
  "dlgraph.check"(%10, %4, %dim) {conditions = ["?"], message = "index {} is out of range for an axis of size {}", values = ["?", "?"]} : (index, index, index) -> ()
  %11 = "dlgraph.constant"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
  %12 = "dlgraph.broadcast"(%11, %dim) {shape = ["?"]} : (tensor<i64>, index) -> tensor<?xi64>
  %13 = "dlgraph.less"(%0, %12) : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi1>
  %14 = "dlgraph.from_sizes"(%dim) {values = ["?"]} : (index) -> tensor<1xi64>
  %15 = "dlgraph.reshape"(%14) {shape = []} : (tensor<1xi64>) -> tensor<i64>
  %16 = "dlgraph.broadcast"(%15, %dim) {shape = ["?"]} : (tensor<i64>, index) -> tensor<?xi64>
  %17 = "dlgraph.add"(%0, %16) : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi64>
  %18 = "dlgraph.select"(%13, %17, %0) : (tensor<?xi1>, tensor<?xi64>, tensor<?xi64>) -> tensor<?xi64>
  %19 = "dlgraph.gather"(%arg0, %18) {axis = 0 : i64} : (tensor<?xf32>, tensor<?xi64>) -> tensor<?xf32>
  return %19 : tensor<?xf32>
}

// CHECK-LABEL: @shifted_positions_may_be_too_high(
// CHECK-NOT:   "min"
// CHECK:       "max"
// CHECK:       dlgraph.check
func.func @shifted_positions_may_be_too_high(%arg0: tensor<?xf32> {dlcomp.axes = ["n"]}) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %arg0, %c0 : tensor<?xf32>
  %0 = "dlgraph.iota"(%dim) {axis = 0 : i64, shape = ["?"]} : (index) -> tensor<?xi64>
  %1 = "dlgraph.constant"() {value = dense<1> : tensor<i64>} : () -> tensor<i64>
  %2 = "dlgraph.broadcast"(%1, %dim) {shape = ["?"]} : (tensor<i64>, index) -> tensor<?xi64>
  %3 = "dlgraph.add"(%0, %2) : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi64>
  %4 = "dlgraph.reduce"(%3) {axes = [0], kind = "min"} : (tensor<?xi64>) -> tensor<i64>
  %5 = "dlgraph.item"(%4) : (tensor<i64>) -> index
  %6 = "dlgraph.reduce"(%3) {axes = [0], kind = "max"} : (tensor<?xi64>) -> tensor<i64>
  %7 = "dlgraph.item"(%6) : (tensor<i64>) -> index
  %c-1 = arith.constant -1 : index
  %8 = arith.muli %dim, %c-1 : index
  %9 = arith.cmpi sle, %8, %5 : index
  %c1 = arith.constant 1 : index
  %10 = arith.select %9, %c1, %c0 : index
  "dlgraph.check"(%10, %5, %dim) {conditions = ["?"], message = "index {} is out of range for an axis of size {}", values = ["?", "?"]} : (index, index, index) -> ()
  %11 = arith.addi %dim, %c-1 : index
  %12 = arith.cmpi sle, %7, %11 : index
  %13 = arith.select %12, %c1, %c0 : index
  "dlgraph.check"(%13, %7, %dim) {conditions = ["?"], message = "index {} is out of range for an axis of size {}", values = ["?", "?"]} : (index, index, index) -> ()
  %14 = "dlgraph.constant"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
  %15 = "dlgraph.broadcast"(%14, %dim) {shape = ["?"]} : (tensor<i64>, index) -> tensor<?xi64>
  %16 = "dlgraph.less"(%3, %15) : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi1>
  %17 = "dlgraph.from_sizes"(%dim) {values = ["?"]} : (index) -> tensor<1xi64>
  %18 = "dlgraph.reshape"(%17) {shape = []} : (tensor<1xi64>) -> tensor<i64>
  %19 = "dlgraph.broadcast"(%18, %dim) {shape = ["?"]} : (tensor<i64>, index) -> tensor<?xi64>
  %20 = "dlgraph.add"(%3, %19) : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi64>
  %21 = "dlgraph.select"(%16, %20, %3) : (tensor<?xi1>, tensor<?xi64>, tensor<?xi64>) -> tensor<?xi64>
  %22 = "dlgraph.gather"(%arg0, %21) {axis = 0 : i64} : (tensor<?xf32>, tensor<?xi64>) -> tensor<?xf32>
  return %22 : tensor<?xf32>
}

// CHECK-LABEL: @positions_may_be_negative(
// CHECK:       "min"
// CHECK:       dlgraph.check
// CHECK:       dlgraph.less
func.func @positions_may_be_negative(%arg0: tensor<?xf32> {dlcomp.axes = ["n"]}) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %arg0, %c0 : tensor<?xf32>
  %0 = "dlgraph.iota"(%dim) {axis = 0 : i64, shape = ["?"]} : (index) -> tensor<?xi64>
  %1 = "dlgraph.constant"() {value = dense<-2> : tensor<i64>} : () -> tensor<i64>
  %2 = "dlgraph.broadcast"(%1, %dim) {shape = ["?"]} : (tensor<i64>, index) -> tensor<?xi64>
  %3 = "dlgraph.add"(%0, %2) : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi64>
  %4 = "dlgraph.reduce"(%3) {axes = [0], kind = "min"} : (tensor<?xi64>) -> tensor<i64>
  %5 = "dlgraph.item"(%4) : (tensor<i64>) -> index
  %6 = "dlgraph.reduce"(%3) {axes = [0], kind = "max"} : (tensor<?xi64>) -> tensor<i64>
  %7 = "dlgraph.item"(%6) : (tensor<i64>) -> index
  %c-1 = arith.constant -1 : index
  %8 = arith.muli %dim, %c-1 : index
  %9 = arith.cmpi sle, %8, %5 : index
  %c1 = arith.constant 1 : index
  %10 = arith.select %9, %c1, %c0 : index
  "dlgraph.check"(%10, %5, %dim) {conditions = ["?"], message = "index {} is out of range for an axis of size {}", values = ["?", "?"]} : (index, index, index) -> ()
  %11 = arith.addi %dim, %c-1 : index
  %12 = arith.cmpi sle, %7, %11 : index
  %13 = arith.select %12, %c1, %c0 : index
  "dlgraph.check"(%13, %7, %dim) {conditions = ["?"], message = "index {} is out of range for an axis of size {}", values = ["?", "?"]} : (index, index, index) -> ()
  %14 = "dlgraph.constant"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
  %15 = "dlgraph.broadcast"(%14, %dim) {shape = ["?"]} : (tensor<i64>, index) -> tensor<?xi64>
  %16 = "dlgraph.less"(%3, %15) : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi1>
  %17 = "dlgraph.from_sizes"(%dim) {values = ["?"]} : (index) -> tensor<1xi64>
  %18 = "dlgraph.reshape"(%17) {shape = []} : (tensor<1xi64>) -> tensor<i64>
  %19 = "dlgraph.broadcast"(%18, %dim) {shape = ["?"]} : (tensor<i64>, index) -> tensor<?xi64>
  %20 = "dlgraph.add"(%3, %19) : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi64>
  %21 = "dlgraph.select"(%16, %20, %3) : (tensor<?xi1>, tensor<?xi64>, tensor<?xi64>) -> tensor<?xi64>
  %22 = "dlgraph.gather"(%arg0, %21) {axis = 0 : i64} : (tensor<?xf32>, tensor<?xi64>) -> tensor<?xf32>
  return %22 : tensor<?xf32>
}

// CHECK-LABEL: @sum_may_wrap_around(
// CHECK:       dlgraph.less
func.func @sum_may_wrap_around(%arg0: tensor<?xf32> {dlcomp.axes = ["n"]}) -> tensor<?xi1> {
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %arg0, %c0 : tensor<?xf32>
  %0 = "dlgraph.iota"(%dim) {axis = 0 : i64, shape = ["?"]} : (index) -> tensor<?xi64>
  %1 = "dlgraph.constant"() {value = dense<9223372036854775806> : tensor<i64>} : () -> tensor<i64>
  %2 = "dlgraph.broadcast"(%1, %dim) {shape = ["?"]} : (tensor<i64>, index) -> tensor<?xi64>
  %3 = "dlgraph.add"(%0, %2) : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi64>
  %4 = "dlgraph.constant"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
  %5 = "dlgraph.broadcast"(%4, %dim) {shape = ["?"]} : (tensor<i64>, index) -> tensor<?xi64>
  %6 = "dlgraph.less"(%3, %5) : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi1>
  return %6 : tensor<?xi1>
}

// CHECK-LABEL: @bounds_that_touch(
// CHECK:       dense<true>
// CHECK:       dlgraph.less"
func.func @bounds_that_touch(%arg0: tensor<3xf32>) -> (tensor<3xi1>, tensor<3xi1>) {
  %0 = "dlgraph.iota"() {axis = 0 : i64, shape = [3]} : () -> tensor<3xi64>
  %1 = "dlgraph.constant"() {value = dense<2> : tensor<i64>} : () -> tensor<i64>
  %2 = "dlgraph.broadcast"(%1) {shape = [3]} : (tensor<i64>) -> tensor<3xi64>
  %3 = "dlgraph.less_equal"(%0, %2) : (tensor<3xi64>, tensor<3xi64>) -> tensor<3xi1>
  %4 = "dlgraph.less"(%0, %2) : (tensor<3xi64>, tensor<3xi64>) -> tensor<3xi1>
  return %3, %4 : tensor<3xi1>, tensor<3xi1>
}
