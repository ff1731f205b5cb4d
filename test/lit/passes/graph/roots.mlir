// RUN: dlcomp-opt %s --expand-roots | filecheck %s

// CHECK-LABEL: @roots(
// CHECK-NOT:   dlgraph.pow
// CHECK:       dlgraph.sqrt
// CHECK-NOT:   dlgraph.pow
// CHECK:       return
func.func @roots(%arg0: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [3]} : (tensor<f32>) -> tensor<3xf32>
  %2 = "dlgraph.pow"(%arg0, %1) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %3 = "dlgraph.constant"() {value = dense<-0.5> : tensor<f32>} : () -> tensor<f32>
  %4 = "dlgraph.broadcast"(%3) {shape = [3]} : (tensor<f32>) -> tensor<3xf32>
  %5 = "dlgraph.pow"(%arg0, %4) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %2, %5 : tensor<3xf32>, tensor<3xf32>
}

// CHECK-LABEL: @other_power_stays(
// CHECK:       dlgraph.pow
func.func @other_power_stays(%arg0: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.constant"() {value = dense<1.500000e+00> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [3]} : (tensor<f32>) -> tensor<3xf32>
  %2 = "dlgraph.pow"(%arg0, %1) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %2 : tensor<3xf32>
}
