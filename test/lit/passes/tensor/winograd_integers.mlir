// RUN: dlcomp-opt %s --convert-to-dltensor --use-winograd=target=x86-64-v3 | filecheck %s
// RUN: dlcomp-opt %s --convert-to-dltensor --use-winograd=target=x86-64-v3+avx_vnni | filecheck %s --check-prefix=VNNI

// VNNI-NOT: winograd

// The divisor is 576: a product with the inverse of 9, and a shift by 6.
// CHECK-LABEL: @bytes_need_no_guard(
// CHECK-NOT:   winograd_guard
// CHECK:       "dltensor.winograd_input"({{.*}}) {{.*}} tiles = [4, 4]} {{.*}} -> tensor<6x6x2x1x4x4x16xi16>
// CHECK:       "dltensor.contract"({{.*}}) {{.*}} -> tensor<6x6x2x1x4x4x16xi32>
// CHECK:       dltensor.winograd_output
// CHECK:       dense<954437177>
// CHECK:       dltensor.mul
// CHECK:       dense<6>
// CHECK:       dltensor.shift_right
func.func @bytes_need_no_guard(%arg0: tensor<1x32x18x18xui8>) -> tensor<1x32x16x16xi32> {
  %0 = "dlgraph.constant"() {value = dense<-7> : tensor<32x32x3x3xi8>} : () -> tensor<32x32x3x3xi8>
  %1 = "dlgraph.widen"(%arg0) : (tensor<1x32x18x18xui8>) -> tensor<1x32x18x18xi32>
  %2 = "dlgraph.widen"(%0) : (tensor<32x32x3x3xi8>) -> tensor<32x32x3x3xi32>
  %3 = "dlgraph.conv"(%1, %2) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x32x18x18xi32>, tensor<32x32x3x3xi32>) -> tensor<1x32x16x16xi32>
  return %3 : tensor<1x32x16x16xi32>
}

// CHECK-LABEL: @patches_that_would_wrap_stay(
// CHECK-NOT:   winograd
// CHECK:       dltensor.conv
func.func @patches_that_would_wrap_stay(%arg0: tensor<1x32x18x18xi16>) -> tensor<1x32x16x16xi32> {
  %0 = "dlgraph.constant"() {value = dense<1> : tensor<32x32x3x3xi8>} : () -> tensor<32x32x3x3xi8>
  %1 = "dlgraph.widen"(%arg0) : (tensor<1x32x18x18xi16>) -> tensor<1x32x18x18xi32>
  %2 = "dlgraph.widen"(%0) : (tensor<32x32x3x3xi8>) -> tensor<32x32x3x3xi32>
  %3 = "dlgraph.conv"(%1, %2) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x32x18x18xi32>, tensor<32x32x3x3xi32>) -> tensor<1x32x16x16xi32>
  return %3 : tensor<1x32x16x16xi32>
}
