// RUN: dlcomp-opt %s --convert-to-dltensor --separate-pooling | filecheck %s

// CHECK-LABEL: @large_window_is_two_lines(
// CHECK:       %[[COLUMNS:.*]] = "dltensor.window"(%arg0{{.*}}window = [1, 5, 1]
// CHECK:       "dltensor.window"(%[[COLUMNS]]{{.*}}window = [1, 1, 5]
func.func @large_window_is_two_lines(%arg0: tensor<2x9x20xf32>) -> tensor<2x5x16xf32> {
  %0 = "dlgraph.window"(%arg0) {kind = "max", window = [1, 5, 5], strides = [1, 1, 1], dilations = [1, 1, 1]} : (tensor<2x9x20xf32>) -> tensor<2x5x16xf32>
  return %0 : tensor<2x5x16xf32>
}

// CHECK-LABEL: @strides_and_dilations_go_with_their_axes(
// CHECK:       dilations = [2, 1], kind = "sum", strides = [3, 1], window = [5, 1]
// CHECK:       dilations = [1, 3], kind = "sum", strides = [1, 2], window = [1, 4]
func.func @strides_and_dilations_go_with_their_axes(%arg0: tensor<15x30xf32>) -> tensor<3x11xf32> {
  %0 = "dlgraph.window"(%arg0) {kind = "sum", window = [5, 4], strides = [3, 2], dilations = [2, 3]} : (tensor<15x30xf32>) -> tensor<3x11xf32>
  return %0 : tensor<3x11xf32>
}

// CHECK-LABEL: @small_window_stays(
// CHECK:       window = [2, 2]
func.func @small_window_stays(%arg0: tensor<8x8xf32>) -> tensor<4x4xf32> {
  %0 = "dlgraph.window"(%arg0) {kind = "max", window = [2, 2], strides = [2, 2], dilations = [1, 1]} : (tensor<8x8xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// CHECK-LABEL: @sum_of_half_floats_is_not_rounded_twice(
// CHECK:       window = [5, 5]
func.func @sum_of_half_floats_is_not_rounded_twice(%arg0: tensor<9x9xf16>) -> tensor<5x5xf16> {
  %0 = "dlgraph.window"(%arg0) {kind = "sum", window = [5, 5], strides = [1, 1], dilations = [1, 1]} : (tensor<9x9xf16>) -> tensor<5x5xf16>
  return %0 : tensor<5x5xf16>
}

// CHECK-LABEL: @each_line_has_its_own_padding(
// CHECK:       high = [2, 0]
// CHECK:       window = [5, 1]
// CHECK:       high = [0, 1]
// CHECK:       window = [1, 5]
func.func @each_line_has_its_own_padding(%arg0: tensor<6x9xf32>) -> tensor<6x9xf32> {
  %zero = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %0 = "dlgraph.pad"(%arg0, %zero) {high = [2, 1], interior = [0, 0], low = [2, 3]} : (tensor<6x9xf32>, tensor<f32>) -> tensor<10x13xf32>
  %1 = "dlgraph.window"(%0) {kind = "sum", window = [5, 5], strides = [1, 1], dilations = [1, 1]} : (tensor<10x13xf32>) -> tensor<6x9xf32>
  return %1 : tensor<6x9xf32>
}

// CHECK-LABEL: @padding_that_counts_stays_whole(
// CHECK:       high = [2, 1]
func.func @padding_that_counts_stays_whole(%arg0: tensor<6x9xf32>) -> tensor<6x9xf32> {
  %one = "dlgraph.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %0 = "dlgraph.pad"(%arg0, %one) {high = [2, 1], interior = [0, 0], low = [2, 3]} : (tensor<6x9xf32>, tensor<f32>) -> tensor<10x13xf32>
  %1 = "dlgraph.window"(%0) {kind = "sum", window = [5, 5], strides = [1, 1], dilations = [1, 1]} : (tensor<10x13xf32>) -> tensor<6x9xf32>
  return %1 : tensor<6x9xf32>
}
