// RUN: dlcomp-opt %s --fold-constants | filecheck %s

// CHECK-LABEL: @size_divided_by_zero(
// CHECK-NEXT:  %[[ZERO:.*]] = "dlgraph.constant"() {value = dense<0>
// CHECK-NEXT:  return %[[ZERO]]
func.func @size_divided_by_zero(%arg0: tensor<?x?xf32>) -> tensor<1xi64> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %arg0, %c0 : tensor<?x?xf32>
  %0 = "dlgraph.from_sizes"(%rows) {values = ["?"]} : (index) -> tensor<1xi64>
  %1 = "dlgraph.constant"() {value = dense<0> : tensor<1xi64>} : () -> tensor<1xi64>
  %2 = "dlgraph.div"(%0, %1) : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi64>
  return %2 : tensor<1xi64>
}

// CHECK-LABEL: @size_divided_by_a_size_that_may_be_zero(
// CHECK:       %[[IS_ZERO:.*]] = arith.cmpi eq
// CHECK:       arith.select %[[IS_ZERO]], %c0
func.func @size_divided_by_a_size_that_may_be_zero(%arg0: tensor<?x?xf32>) -> tensor<1xi64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %arg0, %c0 : tensor<?x?xf32>
  %columns = tensor.dim %arg0, %c1 : tensor<?x?xf32>
  %0 = "dlgraph.from_sizes"(%rows) {values = ["?"]} : (index) -> tensor<1xi64>
  %1 = "dlgraph.from_sizes"(%columns) {values = ["?"]} : (index) -> tensor<1xi64>
  %2 = "dlgraph.div"(%0, %1) : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi64>
  return %2 : tensor<1xi64>
}

// CHECK-LABEL: @size_divided_by_two(
// CHECK-NOT:   arith.select
// CHECK:       arith.divui
// CHECK-NOT:   arith.select
// CHECK:       return
func.func @size_divided_by_two(%arg0: tensor<?x?xf32>) -> tensor<1xi64> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %arg0, %c0 : tensor<?x?xf32>
  %0 = "dlgraph.from_sizes"(%rows) {values = ["?"]} : (index) -> tensor<1xi64>
  %1 = "dlgraph.constant"() {value = dense<2> : tensor<1xi64>} : () -> tensor<1xi64>
  %2 = "dlgraph.div"(%0, %1) : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi64>
  return %2 : tensor<1xi64>
}

// CHECK-LABEL: @remainder_of_a_size_is_left_to_the_kernel(
// CHECK:       dlgraph.rem
func.func @remainder_of_a_size_is_left_to_the_kernel(%arg0: tensor<?x?xf32>) -> tensor<1xi64> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %arg0, %c0 : tensor<?x?xf32>
  %0 = "dlgraph.from_sizes"(%rows) {values = ["?"]} : (index) -> tensor<1xi64>
  %1 = "dlgraph.constant"() {value = dense<0> : tensor<1xi64>} : () -> tensor<1xi64>
  %2 = "dlgraph.rem"(%0, %1) : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi64>
  return %2 : tensor<1xi64>
}
