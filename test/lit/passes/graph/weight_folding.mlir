// RUN: dlcomp-opt %s --fold-into-weights | filecheck %s

// CHECK-LABEL: @batch_norm_after_conv(
// CHECK-NOT:   dlgraph.{{mul|div|sub}}
// CHECK:       dlgraph.conv
// CHECK:       dense<{{.*}}-3.000000e+00], [3.000000e+00
// CHECK:       dlgraph.add
// CHECK-NEXT:  return
func.func @batch_norm_after_conv(%arg0: tensor<?x2x3xf32> {dlcomp.axes = ["n", "", ""]}) -> tensor<?x2x3xf32> {
  %0 = "dlgraph.constant"() {value = dense<[[[-3.1], [-2.1]], [[-1.1], [8.1]]]> : tensor<2x2x1xf32>} : () -> tensor<2x2x1xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1], groups = 1 : i64, strides = [1]} : (tensor<?x2x3xf32>, tensor<2x2x1xf32>) -> tensor<?x2x3xf32>
  %2 = "dlgraph.constant"() {value = dense<[[1.0], [2.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %arg0, %c0 : tensor<?x2x3xf32>
  %3 = "dlgraph.broadcast"(%2, %dim) {shape = ["?", 2, 3]} : (tensor<2x1xf32>, index) -> tensor<?x2x3xf32>
  %4 = "dlgraph.add"(%1, %3) : (tensor<?x2x3xf32>, tensor<?x2x3xf32>) -> tensor<?x2x3xf32>
  %5 = "dlgraph.constant"() {value = dense<[[3.0], [5.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %6 = "dlgraph.broadcast"(%5, %dim) {shape = ["?", 2, 3]} : (tensor<2x1xf32>, index) -> tensor<?x2x3xf32>
  %7 = "dlgraph.sub"(%4, %6) : (tensor<?x2x3xf32>, tensor<?x2x3xf32>) -> tensor<?x2x3xf32>
  %8 = "dlgraph.constant"() {value = dense<[[2.0], [4.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %9 = "dlgraph.broadcast"(%8, %dim) {shape = ["?", 2, 3]} : (tensor<2x1xf32>, index) -> tensor<?x2x3xf32>
  %10 = "dlgraph.div"(%7, %9) : (tensor<?x2x3xf32>, tensor<?x2x3xf32>) -> tensor<?x2x3xf32>
  %11 = "dlgraph.constant"() {value = dense<[[4.0], [-2.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %12 = "dlgraph.broadcast"(%11, %dim) {shape = ["?", 2, 3]} : (tensor<2x1xf32>, index) -> tensor<?x2x3xf32>
  %13 = "dlgraph.mul"(%10, %12) : (tensor<?x2x3xf32>, tensor<?x2x3xf32>) -> tensor<?x2x3xf32>
  %14 = "dlgraph.constant"() {value = dense<[[1.0], [1.5]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %15 = "dlgraph.broadcast"(%14, %dim) {shape = ["?", 2, 3]} : (tensor<2x1xf32>, index) -> tensor<?x2x3xf32>
  %16 = "dlgraph.add"(%13, %15) : (tensor<?x2x3xf32>, tensor<?x2x3xf32>) -> tensor<?x2x3xf32>
  return %16 : tensor<?x2x3xf32>
}

// CHECK-LABEL: @scale_of_columns(
// CHECK-NEXT:  dlgraph.constant
// CHECK-NEXT:  dlgraph.contract
// CHECK-NEXT:  return
func.func @scale_of_columns(%arg0: tensor<2x3xf32>) -> tensor<2x2xf32> {
  %0 = "dlgraph.constant"() {value = dense<[[-3.1, -2.1], [-1.1, 8.1], [1.1, 2.1]]> : tensor<3x2xf32>} : () -> tensor<3x2xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>
  %2 = "dlgraph.constant"() {value = dense<[2.0, 0.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %3 = "dlgraph.broadcast"(%2) {shape = [2, 2]} : (tensor<2xf32>) -> tensor<2x2xf32>
  %4 = "dlgraph.mul"(%1, %3) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %4 : tensor<2x2xf32>
}

// CHECK-LABEL: @scale_of_rows_of_a_left_weight(
// CHECK-NEXT:  dlgraph.constant
// CHECK-NEXT:  dlgraph.contract
// CHECK-NEXT:  return
func.func @scale_of_rows_of_a_left_weight(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "dlgraph.constant"() {value = dense<[[-3.1, -2.1], [-1.1, 8.1]]> : tensor<2x2xf32>} : () -> tensor<2x2xf32>
  %1 = "dlgraph.contract"(%0, %arg0) {equation = "mk,kn->mn"} : (tensor<2x2xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %2 = "dlgraph.constant"() {value = dense<[[2.0], [3.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %3 = "dlgraph.broadcast"(%2) {shape = [2, 3]} : (tensor<2x1xf32>) -> tensor<2x3xf32>
  %4 = "dlgraph.mul"(%1, %3) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %4 : tensor<2x3xf32>
}

// CHECK-LABEL: @scale_of_rows_that_the_weights_lack(
// CHECK:       dlgraph.mul
func.func @scale_of_rows_that_the_weights_lack(%arg0: tensor<2x3xf32>) -> tensor<2x2xf32> {
  %0 = "dlgraph.constant"() {value = dense<[[-3.1, -2.1], [-1.1, 8.1], [1.1, 2.1]]> : tensor<3x2xf32>} : () -> tensor<3x2xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>
  %2 = "dlgraph.constant"() {value = dense<[[2.0], [3.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %3 = "dlgraph.broadcast"(%2) {shape = [2, 2]} : (tensor<2x1xf32>) -> tensor<2x2xf32>
  %4 = "dlgraph.mul"(%1, %3) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %4 : tensor<2x2xf32>
}

// CHECK-LABEL: @scale_along_space(
// CHECK:       dlgraph.mul
func.func @scale_along_space(%arg0: tensor<1x2x3xf32>) -> tensor<1x2x3xf32> {
  %0 = "dlgraph.constant"() {value = dense<[[[-3.1], [-2.1]], [[-1.1], [8.1]]]> : tensor<2x2x1xf32>} : () -> tensor<2x2x1xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1], groups = 1 : i64, strides = [1]} : (tensor<1x2x3xf32>, tensor<2x2x1xf32>) -> tensor<1x2x3xf32>
  %2 = "dlgraph.constant"() {value = dense<[1.0, 2.0, 3.0]> : tensor<3xf32>} : () -> tensor<3xf32>
  %3 = "dlgraph.broadcast"(%2) {shape = [1, 2, 3]} : (tensor<3xf32>) -> tensor<1x2x3xf32>
  %4 = "dlgraph.mul"(%1, %3) : (tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<1x2x3xf32>
  return %4 : tensor<1x2x3xf32>
}

// CHECK-LABEL: @scale_divided_by_product(
// CHECK:       dlgraph.div
func.func @scale_divided_by_product(%arg0: tensor<1x2x3xf32>) -> tensor<1x2x3xf32> {
  %0 = "dlgraph.constant"() {value = dense<[[2.0], [3.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %1 = "dlgraph.constant"() {value = dense<[[[-3.1], [-2.1]], [[-1.1], [8.1]]]> : tensor<2x2x1xf32>} : () -> tensor<2x2x1xf32>
  %2 = "dlgraph.conv"(%arg0, %1) {dilations = [1], groups = 1 : i64, strides = [1]} : (tensor<1x2x3xf32>, tensor<2x2x1xf32>) -> tensor<1x2x3xf32>
  %3 = "dlgraph.broadcast"(%0) {shape = [1, 2, 3]} : (tensor<2x1xf32>) -> tensor<1x2x3xf32>
  %4 = "dlgraph.div"(%3, %2) : (tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<1x2x3xf32>
  return %4 : tensor<1x2x3xf32>
}

// CHECK-LABEL: @product_used_twice(
// CHECK:       dlgraph.mul
func.func @product_used_twice(%arg0: tensor<1x2x3xf32>) -> (tensor<1x2x3xf32>, tensor<1x2x3xf32>) {
  %0 = "dlgraph.constant"() {value = dense<[[[-3.1], [-2.1]], [[-1.1], [8.1]]]> : tensor<2x2x1xf32>} : () -> tensor<2x2x1xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1], groups = 1 : i64, strides = [1]} : (tensor<1x2x3xf32>, tensor<2x2x1xf32>) -> tensor<1x2x3xf32>
  %2 = "dlgraph.constant"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.broadcast"(%2) {shape = [1, 2, 3]} : (tensor<f32>) -> tensor<1x2x3xf32>
  %4 = "dlgraph.mul"(%1, %3) : (tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<1x2x3xf32>
  return %4, %1 : tensor<1x2x3xf32>, tensor<1x2x3xf32>
}

// CHECK-LABEL: @infinite_scale(
// CHECK:       dlgraph.mul
func.func @infinite_scale(%arg0: tensor<1x2x3xf32>) -> tensor<1x2x3xf32> {
  %0 = "dlgraph.constant"() {value = dense<[[[-3.1], [-2.1]], [[-1.1], [8.1]]]> : tensor<2x2x1xf32>} : () -> tensor<2x2x1xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1], groups = 1 : i64, strides = [1]} : (tensor<1x2x3xf32>, tensor<2x2x1xf32>) -> tensor<1x2x3xf32>
  %2 = "dlgraph.constant"() {value = dense<[[2.0], [0x7F800000]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %3 = "dlgraph.broadcast"(%2) {shape = [1, 2, 3]} : (tensor<2x1xf32>) -> tensor<1x2x3xf32>
  %4 = "dlgraph.mul"(%1, %3) : (tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<1x2x3xf32>
  return %4 : tensor<1x2x3xf32>
}

// CHECK-LABEL: @weights_would_overflow(
// CHECK:       dlgraph.mul
func.func @weights_would_overflow(%arg0: tensor<1x2x3xf32>) -> tensor<1x2x3xf32> {
  %0 = "dlgraph.constant"() {value = dense<[[[-3.1], [-2.1]], [[-1.1], [8.1]]]> : tensor<2x2x1xf32>} : () -> tensor<2x2x1xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1], groups = 1 : i64, strides = [1]} : (tensor<1x2x3xf32>, tensor<2x2x1xf32>) -> tensor<1x2x3xf32>
  %2 = "dlgraph.constant"() {value = dense<3.0e+38> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.broadcast"(%2) {shape = [1, 2, 3]} : (tensor<f32>) -> tensor<1x2x3xf32>
  %4 = "dlgraph.mul"(%1, %3) : (tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<1x2x3xf32>
  return %4 : tensor<1x2x3xf32>
}

// CHECK-LABEL: @weights_would_vanish(
// CHECK:       dlgraph.mul
func.func @weights_would_vanish(%arg0: tensor<2x3xf32>) -> tensor<2xf32> {
  %0 = "dlgraph.constant"() {value = dense<[1.0e-30, 1.1, 2.1]> : tensor<3xf32>} : () -> tensor<3xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,k->m"} : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2xf32>
  %2 = "dlgraph.constant"() {value = dense<1.0e-30> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.broadcast"(%2) {shape = [2]} : (tensor<f32>) -> tensor<2xf32>
  %4 = "dlgraph.mul"(%1, %3) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %4 : tensor<2xf32>
}

// CHECK-LABEL: @biases_would_overflow(
// CHECK:       dlgraph.add
// CHECK:       dlgraph.add
func.func @biases_would_overflow(%arg0: tensor<1x2x3xf32>) -> tensor<1x2x3xf32> {
  %0 = "dlgraph.constant"() {value = dense<[[[-3.1], [-2.1]], [[-1.1], [8.1]]]> : tensor<2x2x1xf32>} : () -> tensor<2x2x1xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1], groups = 1 : i64, strides = [1]} : (tensor<1x2x3xf32>, tensor<2x2x1xf32>) -> tensor<1x2x3xf32>
  %2 = "dlgraph.constant"() {value = dense<3.0e+38> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.broadcast"(%2) {shape = [1, 2, 3]} : (tensor<f32>) -> tensor<1x2x3xf32>
  %4 = "dlgraph.add"(%1, %3) : (tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<1x2x3xf32>
  %5 = "dlgraph.add"(%4, %3) : (tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<1x2x3xf32>
  return %5 : tensor<1x2x3xf32>
}

// CHECK-LABEL: @biases_without_a_product(
// CHECK:       dlgraph.add
// CHECK:       dlgraph.sub
func.func @biases_without_a_product(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<100000000.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %2 = "dlgraph.add"(%arg0, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %3 = "dlgraph.sub"(%2, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %3 : tensor<4xf32>
}

// CHECK-LABEL: @narrow_floats(
// CHECK:       dlgraph.mul
func.func @narrow_floats(%arg0: tensor<2x3xf16>) -> tensor<2xf16> {
  %0 = "dlgraph.constant"() {value = dense<[1.0, 2.0, 3.0]> : tensor<3xf16>} : () -> tensor<3xf16>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,k->m"} : (tensor<2x3xf16>, tensor<3xf16>) -> tensor<2xf16>
  %2 = "dlgraph.constant"() {value = dense<3.0> : tensor<f16>} : () -> tensor<f16>
  %3 = "dlgraph.broadcast"(%2) {shape = [2]} : (tensor<f16>) -> tensor<2xf16>
  %4 = "dlgraph.mul"(%1, %3) : (tensor<2xf16>, tensor<2xf16>) -> tensor<2xf16>
  return %4 : tensor<2xf16>
}

// CHECK-LABEL: @scale_of_the_input(
// CHECK-NOT:   dlgraph.mul
// CHECK:       "dlgraph.contract"(%arg0,
func.func @scale_of_the_input(%arg0: tensor<4x2xf32>) -> tensor<4x3xf32> {
  %0 = "dlgraph.constant"() {value = dense<[2.0, -3.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4, 2]} : (tensor<2xf32>) -> tensor<4x2xf32>
  %2 = "dlgraph.mul"(%arg0, %1) : (tensor<4x2xf32>, tensor<4x2xf32>) -> tensor<4x2xf32>
  %3 = "dlgraph.constant"() {value = dense<[[-2.1, -1.1, 0.0], [1.1, 2.1, 3.1]]> : tensor<2x3xf32>} : () -> tensor<2x3xf32>
  %4 = "dlgraph.contract"(%2, %3) {equation = "mk,kn->mn"} : (tensor<4x2xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  return %4 : tensor<4x3xf32>
}

// CHECK-LABEL: @scale_of_rows_of_the_input_stays(
// CHECK:       dlgraph.mul
func.func @scale_of_rows_of_the_input_stays(%arg0: tensor<2x2xf32>) -> tensor<2x3xf32> {
  %0 = "dlgraph.constant"() {value = dense<[[2.0], [-3.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %1 = "dlgraph.broadcast"(%0) {shape = [2, 2]} : (tensor<2x1xf32>) -> tensor<2x2xf32>
  %2 = "dlgraph.mul"(%arg0, %1) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %3 = "dlgraph.constant"() {value = dense<[[-2.1, -1.1, 0.0], [1.1, 2.1, 3.1]]> : tensor<2x3xf32>} : () -> tensor<2x3xf32>
  %4 = "dlgraph.contract"(%2, %3) {equation = "mk,kn->mn"} : (tensor<2x2xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %4 : tensor<2x3xf32>
}

// CHECK-LABEL: @scale_of_channels_passes_zeros(
// CHECK-NOT:   dlgraph.div
// CHECK:       "dlgraph.pad"(%arg0,
func.func @scale_of_channels_passes_zeros(%arg0: tensor<1x2x3xf32>) -> tensor<1x1x4xf32> {
  %0 = "dlgraph.constant"() {value = dense<[[2.0], [-3.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %1 = "dlgraph.broadcast"(%0) {shape = [1, 2, 3]} : (tensor<2x1xf32>) -> tensor<1x2x3xf32>
  %2 = "dlgraph.div"(%arg0, %1) : (tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<1x2x3xf32>
  %3 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %4 = "dlgraph.pad"(%2, %3) {high = [0, 0, 1], interior = [0, 0, 0], low = [0, 0, 1]} : (tensor<1x2x3xf32>, tensor<f32>) -> tensor<1x2x5xf32>
  %5 = "dlgraph.constant"() {value = dense<[[[-2.1, -1.1], [0.0, 1.1]]]> : tensor<1x2x2xf32>} : () -> tensor<1x2x2xf32>
  %6 = "dlgraph.conv"(%4, %5) {dilations = [1], groups = 1 : i64, strides = [1]} : (tensor<1x2x5xf32>, tensor<1x2x2xf32>) -> tensor<1x1x4xf32>
  return %6 : tensor<1x1x4xf32>
}

// CHECK-LABEL: @scale_does_not_pass_other_padding(
// CHECK:       dlgraph.mul
func.func @scale_does_not_pass_other_padding(%arg0: tensor<1x2x3xf32>) -> tensor<1x1x4xf32> {
  %0 = "dlgraph.constant"() {value = dense<[[2.0], [-3.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %1 = "dlgraph.broadcast"(%0) {shape = [1, 2, 3]} : (tensor<2x1xf32>) -> tensor<1x2x3xf32>
  %2 = "dlgraph.mul"(%arg0, %1) : (tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<1x2x3xf32>
  %3 = "dlgraph.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %4 = "dlgraph.pad"(%2, %3) {high = [0, 0, 1], interior = [0, 0, 0], low = [0, 0, 1]} : (tensor<1x2x3xf32>, tensor<f32>) -> tensor<1x2x5xf32>
  %5 = "dlgraph.constant"() {value = dense<[[[-2.1, -1.1], [0.0, 1.1]]]> : tensor<1x2x2xf32>} : () -> tensor<1x2x2xf32>
  %6 = "dlgraph.conv"(%4, %5) {dilations = [1], groups = 1 : i64, strides = [1]} : (tensor<1x2x5xf32>, tensor<1x2x2xf32>) -> tensor<1x1x4xf32>
  return %6 : tensor<1x1x4xf32>
}

// CHECK-LABEL: @scale_of_grouped_channels_stays(
// CHECK:       dlgraph.mul
func.func @scale_of_grouped_channels_stays(%arg0: tensor<1x2x3xf32>) -> tensor<1x2x2xf32> {
  %0 = "dlgraph.constant"() {value = dense<[[2.0], [-3.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %1 = "dlgraph.broadcast"(%0) {shape = [1, 2, 3]} : (tensor<2x1xf32>) -> tensor<1x2x3xf32>
  %2 = "dlgraph.mul"(%arg0, %1) : (tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<1x2x3xf32>
  %3 = "dlgraph.constant"() {value = dense<[[[-2.1, -1.1]], [[0.0, 1.1]]]> : tensor<2x1x2xf32>} : () -> tensor<2x1x2xf32>
  %4 = "dlgraph.conv"(%2, %3) {dilations = [1], groups = 2 : i64, strides = [1]} : (tensor<1x2x3xf32>, tensor<2x1x2xf32>) -> tensor<1x2x2xf32>
  return %4 : tensor<1x2x2xf32>
}

// CHECK-LABEL: @exact_differences_keep_their_scale(
// CHECK:       dlgraph.mul
func.func @exact_differences_keep_their_scale(%arg0: tensor<3x2xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.constant"() {value = dense<[1.0, -1.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %y0 = "dlgraph.contract"(%arg0, %0) {equation = "mk,k->m"} : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3xf32>
  %c0 = "dlgraph.constant"() {value = dense<0.3> : tensor<f32>} : () -> tensor<f32>
  %b0 = "dlgraph.broadcast"(%c0) {shape = [3]} : (tensor<f32>) -> tensor<3xf32>
  %y1 = "dlgraph.mul"(%y0, %b0) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %y1 : tensor<3xf32>
}

// CHECK-LABEL: @a_power_of_two_is_exact(
// CHECK-NOT:   dlgraph.mul
// CHECK:       return
func.func @a_power_of_two_is_exact(%arg0: tensor<3x2xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.constant"() {value = dense<[1.0, -1.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %y0 = "dlgraph.contract"(%arg0, %0) {equation = "mk,k->m"} : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3xf32>
  %c0 = "dlgraph.constant"() {value = dense<0.25> : tensor<f32>} : () -> tensor<f32>
  %b0 = "dlgraph.broadcast"(%c0) {shape = [3]} : (tensor<f32>) -> tensor<3xf32>
  %y1 = "dlgraph.mul"(%y0, %b0) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %y1 : tensor<3xf32>
}

// CHECK-LABEL: @terms_that_cancel_could_overflow(
// CHECK:       dlgraph.mul
func.func @terms_that_cancel_could_overflow(%arg0: tensor<3x2xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.constant"() {value = dense<[1.1, -1.1]> : tensor<2xf32>} : () -> tensor<2xf32>
  %y0 = "dlgraph.contract"(%arg0, %0) {equation = "mk,k->m"} : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3xf32>
  %c0 = "dlgraph.constant"() {value = dense<1.0e20> : tensor<f32>} : () -> tensor<f32>
  %b0 = "dlgraph.broadcast"(%c0) {shape = [3]} : (tensor<f32>) -> tensor<3xf32>
  %y1 = "dlgraph.mul"(%y0, %b0) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %y1 : tensor<3xf32>
}

// CHECK-LABEL: @a_bias_that_is_taken_back_stays(
// CHECK:       dlgraph.add
// CHECK:       dlgraph.sub
func.func @a_bias_that_is_taken_back_stays(%arg0: tensor<3x2xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.constant"() {value = dense<[1.1, -1.1]> : tensor<2xf32>} : () -> tensor<2xf32>
  %y0 = "dlgraph.contract"(%arg0, %0) {equation = "mk,k->m"} : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3xf32>
  %c0 = "dlgraph.constant"() {value = dense<12582912.0> : tensor<f32>} : () -> tensor<f32>
  %b0 = "dlgraph.broadcast"(%c0) {shape = [3]} : (tensor<f32>) -> tensor<3xf32>
  %y1 = "dlgraph.add"(%y0, %b0) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %c1 = "dlgraph.constant"() {value = dense<12582912.0> : tensor<f32>} : () -> tensor<f32>
  %b1 = "dlgraph.broadcast"(%c1) {shape = [3]} : (tensor<f32>) -> tensor<3xf32>
  %y2 = "dlgraph.sub"(%y1, %b1) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %y2 : tensor<3xf32>
}
