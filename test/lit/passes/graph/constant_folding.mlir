// RUN: dlcomp-opt %s --fold-constants | filecheck %s

// CHECK-LABEL: @arithmetic_on_constants(
// CHECK-NEXT:  dense<[4.000000e+00, 7.000000e+00]>
// CHECK-NEXT:  return
func.func @arithmetic_on_constants() -> tensor<2xf32> {
  %0 = "dlgraph.constant"() {value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %1 = "dlgraph.constant"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.broadcast"(%1) {shape = [2]} : (tensor<f32>) -> tensor<2xf32>
  %3 = "dlgraph.mul"(%0, %2) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %4 = "dlgraph.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %5 = "dlgraph.broadcast"(%4) {shape = [2]} : (tensor<f32>) -> tensor<2xf32>
  %6 = "dlgraph.add"(%3, %5) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %6 : tensor<2xf32>
}

// CHECK-LABEL: @integers_wrap(
// CHECK-NEXT:  dense<-128>
func.func @integers_wrap() -> tensor<1xi8> {
  %0 = "dlgraph.constant"() {value = dense<127> : tensor<1xi8>} : () -> tensor<1xi8>
  %1 = "dlgraph.constant"() {value = dense<1> : tensor<i8>} : () -> tensor<i8>
  %2 = "dlgraph.broadcast"(%1) {shape = [1]} : (tensor<i8>) -> tensor<1xi8>
  %3 = "dlgraph.add"(%0, %2) : (tensor<1xi8>, tensor<1xi8>) -> tensor<1xi8>
  return %3 : tensor<1xi8>
}

// CHECK-LABEL: @division_by_zero(
// CHECK:       dense<[0x7F800000, 0x{{[7F]}}FC00000]>
// CHECK:       dense<0>
func.func @division_by_zero() -> (tensor<2xf32>, tensor<1xi32>) {
  %0 = "dlgraph.constant"() {value = dense<[1.0, 0.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %1 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.broadcast"(%1) {shape = [2]} : (tensor<f32>) -> tensor<2xf32>
  %3 = "dlgraph.div"(%0, %2) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %4 = "dlgraph.constant"() {value = dense<7> : tensor<1xi32>} : () -> tensor<1xi32>
  %5 = "dlgraph.constant"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %6 = "dlgraph.broadcast"(%5) {shape = [1]} : (tensor<i32>) -> tensor<1xi32>
  %7 = "dlgraph.div"(%4, %6) : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
  return %3, %7 : tensor<2xf32>, tensor<1xi32>
}

// CHECK-LABEL: @booleans(
// CHECK-NEXT:  dense<[true, false]>
func.func @booleans() -> tensor<2xi1> {
  %0 = "dlgraph.constant"() {value = dense<[1.0, 5.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %1 = "dlgraph.constant"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.broadcast"(%1) {shape = [2]} : (tensor<f32>) -> tensor<2xf32>
  %3 = "dlgraph.less"(%0, %2) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
  return %3 : tensor<2xi1>
}

// CHECK-LABEL: @large_broadcast_stays(
// CHECK:       dlgraph.broadcast
// CHECK-NEXT:  dlgraph.exp
func.func @large_broadcast_stays() -> tensor<100x100xf32> {
  %0 = "dlgraph.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [100, 100]} : (tensor<f32>) -> tensor<100x100xf32>
  %2 = "dlgraph.exp"(%1) : (tensor<100x100xf32>) -> tensor<100x100xf32>
  return %2 : tensor<100x100xf32>
}

// CHECK-LABEL: @shape_arithmetic_becomes_sizes(
// CHECK-NOT:   dlgraph.mul
// CHECK:       arith.muli
// CHECK:       dlgraph.from_sizes
// CHECK-SAME:  ["?", 6]
func.func @shape_arithmetic_becomes_sizes(%arg0: tensor<?x3xf32> {dlcomp.axes = ["n", ""]}) -> tensor<2xi64> {
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %arg0, %c0 : tensor<?x3xf32>
  %0 = "dlgraph.from_sizes"(%dim) {values = ["?", 3]} : (index) -> tensor<2xi64>
  %1 = "dlgraph.constant"() {value = dense<2> : tensor<i64>} : () -> tensor<i64>
  %2 = "dlgraph.broadcast"(%1) {shape = [2]} : (tensor<i64>) -> tensor<2xi64>
  %3 = "dlgraph.mul"(%0, %2) : (tensor<2xi64>, tensor<2xi64>) -> tensor<2xi64>
  return %3 : tensor<2xi64>
}

// CHECK-LABEL: @static_part_of_a_shape(
// CHECK-NEXT:  dense<3>
// CHECK-NEXT:  return
func.func @static_part_of_a_shape(%arg0: tensor<?x3xf32> {dlcomp.axes = ["n", ""]}) -> tensor<1xi64> {
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %arg0, %c0 : tensor<?x3xf32>
  %0 = "dlgraph.from_sizes"(%dim) {values = ["?", 3]} : (index) -> tensor<2xi64>
  %1 = "dlgraph.slice"(%0) {shape = [1], starts = [1], steps = [1]} : (tensor<2xi64>) -> tensor<1xi64>
  return %1 : tensor<1xi64>
}

// CHECK-LABEL: @size_is_read_at_its_origin(
// CHECK-NOT:   dlgraph.exp
// CHECK:       tensor.dim %arg0
func.func @size_is_read_at_its_origin(%arg0: tensor<?x3xf32> {dlcomp.axes = ["n", ""]}) -> tensor<1xi64> {
  %0 = "dlgraph.exp"(%arg0) : (tensor<?x3xf32>) -> tensor<?x3xf32>
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %0, %c0 : tensor<?x3xf32>
  %1 = "dlgraph.from_sizes"(%dim) {values = ["?"]} : (index) -> tensor<1xi64>
  return %1 : tensor<1xi64>
}

// CHECK-LABEL: @size_of_a_static_tensor(
// CHECK-NEXT:  dense<2>
// CHECK-NEXT:  return
func.func @size_of_a_static_tensor(%arg0: tensor<2x3xf32>) -> tensor<1xi64> {
  %0 = "dlgraph.exp"(%arg0) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %0, %c0 : tensor<2x3xf32>
  %1 = "dlgraph.from_sizes"(%dim) {values = ["?"]} : (index) -> tensor<1xi64>
  return %1 : tensor<1xi64>
}

// CHECK-LABEL: @proved_check_goes(
// CHECK-NEXT:  return %arg0
func.func @proved_check_goes(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  "dlgraph.check"() {conditions = [1], message = "never", values = []} : () -> ()
  return %arg0 : tensor<4xf32>
}

// CHECK-LABEL: @failing_check_stays(
// CHECK-NEXT:  dlgraph.check
func.func @failing_check_stays(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  "dlgraph.check"() {conditions = [0], message = "always", values = []} : () -> ()
  return %arg0 : tensor<4xf32>
}

// CHECK-LABEL: @known_size_becomes_static(
// CHECK-NEXT:  "dlgraph.broadcast"(%arg0) {shape = [2, 4]}
// CHECK-NEXT:  tensor.cast
func.func @known_size_becomes_static(%arg0: tensor<4xf32>) -> tensor<?x4xf32> {
  %0 = "dlgraph.constant"() {value = dense<2> : tensor<i64>} : () -> tensor<i64>
  %1 = "dlgraph.item"(%0) : (tensor<i64>) -> index
  %2 = "dlgraph.broadcast"(%arg0, %1) {shape = ["?", 4]} : (tensor<4xf32>, index) -> tensor<?x4xf32>
  return %2 : tensor<?x4xf32>
}

// CHECK-LABEL: @a_bias_for_each_head_is_gathered_once(
// CHECK-NOT:   dlgraph.gather
// CHECK:       return
func.func @a_bias_for_each_head_is_gathered_once() -> tensor<2401x12xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<169x12xf32>} : () -> tensor<169x12xf32>
  %1 = "dlgraph.constant"() {value = dense<3> : tensor<2401xi64>} : () -> tensor<2401xi64>
  %2 = "dlgraph.gather"(%0, %1) {axis = 0} : (tensor<169x12xf32>, tensor<2401xi64>) -> tensor<2401x12xf32>
  return %2 : tensor<2401x12xf32>
}

// CHECK-LABEL: @long_rows_that_are_gathered_often_stay(
// CHECK:       dlgraph.gather
func.func @long_rows_that_are_gathered_often_stay() -> tensor<2401x100xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<4x100xf32>} : () -> tensor<4x100xf32>
  %1 = "dlgraph.constant"() {value = dense<3> : tensor<2401xi64>} : () -> tensor<2401xi64>
  %2 = "dlgraph.gather"(%0, %1) {axis = 0} : (tensor<4x100xf32>, tensor<2401xi64>) -> tensor<2401x100xf32>
  return %2 : tensor<2401x100xf32>
}
