// RUN: dlcomp-opt %s --simplify-requantization | filecheck %s

// CHECK-LABEL: @after_an_integer_product(
// CHECK-NOT:   dlgraph.div
// CHECK:       dlgraph.round
// CHECK-NOT:   xui8>
// CHECK:       return
func.func @after_an_integer_product(%x: tensor<2x2xui8>) -> (tensor<2x2xf32>) {
  %0 = "dlgraph.widen"(%x) : (tensor<2x2xui8>) -> tensor<2x2xi32>
  %1 = "dlgraph.contract"(%0, %0) {equation = "mk,kn->mn"} : (tensor<2x2xi32>, tensor<2x2xi32>) -> tensor<2x2xi32>
  %2 = "dlgraph.cast"(%1) : (tensor<2x2xi32>) -> tensor<2x2xf32>
  %3 = "dlgraph.constant"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
  %4 = "dlgraph.broadcast"(%3) {shape = [2, 2]} : (tensor<f32>) -> tensor<2x2xf32>
  %5 = "dlgraph.div"(%2, %4) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %6 = "dlgraph.round"(%5) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %7 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %8 = "dlgraph.broadcast"(%7) {shape = [2, 2]} : (tensor<f32>) -> tensor<2x2xf32>
  %9 = "dlgraph.add"(%6, %8) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %16 = "dlgraph.saturate"(%9) : (tensor<2x2xf32>) -> tensor<2x2xui8>
  %17 = "dlgraph.cast"(%16) : (tensor<2x2xui8>) -> tensor<2x2xf32>
  return %17 : tensor<2x2xf32>
}

// The quotient must be exact, and a NaN must become 0.
// CHECK-LABEL: @of_any_floats(
// CHECK:       dlgraph.div
// CHECK:       -> tensor<2x2xui8>
func.func @of_any_floats(%x: tensor<2x2xf32>) -> (tensor<2x2xf32>) {
  %0 = "dlgraph.constant"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [2, 2]} : (tensor<f32>) -> tensor<2x2xf32>
  %2 = "dlgraph.div"(%x, %1) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %3 = "dlgraph.round"(%2) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %4 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %5 = "dlgraph.broadcast"(%4) {shape = [2, 2]} : (tensor<f32>) -> tensor<2x2xf32>
  %6 = "dlgraph.add"(%3, %5) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %13 = "dlgraph.saturate"(%6) : (tensor<2x2xf32>) -> tensor<2x2xui8>
  %14 = "dlgraph.cast"(%13) : (tensor<2x2xui8>) -> tensor<2x2xf32>
  return %14 : tensor<2x2xf32>
}
