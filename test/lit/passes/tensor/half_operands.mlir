// RUN: dlcomp-opt %s --convert-to-dltensor --keep-half-operands=target=x86-64-v3 | filecheck %s
// RUN: dlcomp-opt %s --convert-to-dltensor --keep-half-operands=target=cuda:sm_80 \
// RUN:   | filecheck %s --check-prefix=GPU

// CHECK-LABEL: @weights_that_were_halves(
// CHECK:       dltensor.cast
// CHECK:       "dltensor.widen"({{.*}}) : (tensor<3x2xf16>
// GPU-LABEL:   @weights_that_were_halves(
// GPU-NOT:     dltensor.cast
// GPU:         "dltensor.widen"(%arg0
// GPU:         "dltensor.widen"({{.*}}) : (tensor<3x2xf16>
func.func @weights_that_were_halves(%arg0: tensor<4x3xf16>) -> tensor<4x2xf32> {
  %0 = "dlgraph.cast"(%arg0) : (tensor<4x3xf16>) -> tensor<4x3xf32>
  %1 = "dlgraph.constant"() {value = dense<[[0.5, 3.0], [-1.25, 7.0], [0.0, 2.0]]> : tensor<3x2xf32>} : () -> tensor<3x2xf32>
  %2 = "dlgraph.contract"(%0, %1) {equation = "mk,kn->mn"} : (tensor<4x3xf32>, tensor<3x2xf32>) -> tensor<4x2xf32>
  return %2 : tensor<4x2xf32>
}

// CHECK-LABEL: @weights_that_would_be_rounded_stay(
// CHECK-NOT:   widen
func.func @weights_that_would_be_rounded_stay(%arg0: tensor<4x3xf16>) -> tensor<4x2xf32> {
  %0 = "dlgraph.cast"(%arg0) : (tensor<4x3xf16>) -> tensor<4x3xf32>
  %1 = "dlgraph.constant"() {value = dense<0.1> : tensor<3x2xf32>} : () -> tensor<3x2xf32>
  %2 = "dlgraph.contract"(%0, %1) {equation = "mk,kn->mn"} : (tensor<4x3xf32>, tensor<3x2xf32>) -> tensor<4x2xf32>
  return %2 : tensor<4x2xf32>
}

// CHECK-LABEL: @float32_data_stays(
// CHECK-NOT:   widen
func.func @float32_data_stays(%arg0: tensor<4x3xf32>) -> tensor<4x2xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<3x2xf32>} : () -> tensor<3x2xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<4x3xf32>, tensor<3x2xf32>) -> tensor<4x2xf32>
  return %1 : tensor<4x2xf32>
}
