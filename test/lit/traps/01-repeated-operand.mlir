// One value as several operands: each is converted, and none twice.
// RUN: dlcomp-opt %s --convert-to-dltensor --assign-layouts --graph-cse \
// RUN:   | filecheck %s

// CHECK-LABEL: @three_times_in_a_concat(
// CHECK:       %[[CONV:.*]] = "dltensor.conv"
// CHECK:       %[[A:.*]] = "dltensor.pack"(%[[CONV]],
// CHECK-NEXT:  tensor.concat dim(1) %[[A]], %[[A]], %[[A]] :
func.func @three_times_in_a_concat(%arg0: tensor<1x32x3x4xf32>) -> tensor<1x96x3x4xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<32x32x1x1xf32>} : () -> tensor<32x32x1x1xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x32x3x4xf32>, tensor<32x32x1x1xf32>) -> tensor<1x32x3x4xf32>
  %concat = tensor.concat dim(1) %1, %1, %1 : (tensor<1x32x3x4xf32>, tensor<1x32x3x4xf32>, tensor<1x32x3x4xf32>) -> tensor<1x96x3x4xf32>
  return %concat : tensor<1x96x3x4xf32>
}

// CHECK-LABEL: @three_times_in_a_select(
// CHECK:       %[[A:.*]] = "dltensor.less"
// CHECK:       "dltensor.select"(%[[A]], %[[A]], %[[A]],
func.func @three_times_in_a_select(%arg0: tensor<1x32x3x4xf32>) -> tensor<1x32x3x4xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<32x32x1x1xf32>} : () -> tensor<32x32x1x1xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x32x3x4xf32>, tensor<32x32x1x1xf32>) -> tensor<1x32x3x4xf32>
  %2 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.broadcast"(%2) {shape = [1, 32, 3, 4]} : (tensor<f32>) -> tensor<1x32x3x4xf32>
  %4 = "dlgraph.less"(%1, %3) : (tensor<1x32x3x4xf32>, tensor<1x32x3x4xf32>) -> tensor<1x32x3x4xi1>
  %5 = "dlgraph.select"(%4, %4, %4) : (tensor<1x32x3x4xi1>, tensor<1x32x3x4xi1>, tensor<1x32x3x4xi1>) -> tensor<1x32x3x4xi1>
  %6 = "dlgraph.cast"(%5) : (tensor<1x32x3x4xi1>) -> tensor<1x32x3x4xf32>
  return %6 : tensor<1x32x3x4xf32>
}

// CHECK-LABEL: @as_input_and_as_weights(
// CHECK:       "dltensor.pack"(%arg0,
// CHECK:       %[[WEIGHTS:.*]] = "dltensor.unpack"
// CHECK:       "dltensor.conv"(%arg0, %[[WEIGHTS]],
func.func @as_input_and_as_weights(%arg0: tensor<32x32x2x2xf32>) -> tensor<32x32x1x1xf32> {
  %0 = "dlgraph.conv"(%arg0, %arg0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<32x32x2x2xf32>, tensor<32x32x2x2xf32>) -> tensor<32x32x1x1xf32>
  return %0 : tensor<32x32x1x1xf32>
}
