// RUN: dlcomp-opt %s --convert-to-dltensor --pad-in-place | filecheck %s

// CHECK-LABEL: @product_writes_inside_the_border(
// CHECK:       %[[INSIDE:.*]] = "dltensor.tanh"
// CHECK:       %[[BORDER:.*]] = "dltensor.border"
// CHECK-NEXT:  "dltensor.insert"(%[[INSIDE]], %[[BORDER]]) {starts = [1, 0]}
func.func @product_writes_inside_the_border(%arg0: tensor<5x8xf32>) -> tensor<8x16xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x16xf32>} : () -> tensor<8x16xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x16xf32>) -> tensor<5x16xf32>
  %2 = "dlgraph.tanh"(%1) : (tensor<5x16xf32>) -> tensor<5x16xf32>
  %3 = "dlgraph.constant"() {value = dense<3.000000e+00> : tensor<f32>} : () -> tensor<f32>
  %4 = "dlgraph.pad"(%2, %3) {high = [2, 0], interior = [0, 0], low = [1, 0]} : (tensor<5x16xf32>, tensor<f32>) -> tensor<8x16xf32>
  return %4 : tensor<8x16xf32>
}

// CHECK-LABEL: @padding_of_an_input_stays(
// CHECK-NOT:   dltensor.border
// CHECK:       dltensor.pad
func.func @padding_of_an_input_stays(%arg0: tensor<5x8xf32>) -> tensor<8x8xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.pad"(%arg0, %0) {high = [2, 0], interior = [0, 0], low = [1, 0]} : (tensor<5x8xf32>, tensor<f32>) -> tensor<8x8xf32>
  return %1 : tensor<8x8xf32>
}

// CHECK-LABEL: @padding_of_the_last_axis_stays(
// CHECK-NOT:   dltensor.border
// CHECK:       dltensor.pad
func.func @padding_of_the_last_axis_stays(%arg0: tensor<5x8xf32>) -> tensor<5x18xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x16xf32>} : () -> tensor<8x16xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x16xf32>) -> tensor<5x16xf32>
  %2 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.pad"(%1, %2) {high = [0, 1], interior = [0, 0], low = [0, 1]} : (tensor<5x16xf32>, tensor<f32>) -> tensor<5x18xf32>
  return %3 : tensor<5x18xf32>
}

// CHECK-LABEL: @cropping_stays(
// CHECK-NOT:   dltensor.border
// CHECK:       dltensor.pad
func.func @cropping_stays(%arg0: tensor<5x8xf32>) -> tensor<6x16xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x16xf32>} : () -> tensor<8x16xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x16xf32>) -> tensor<5x16xf32>
  %2 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.pad"(%1, %2) {high = [2, 0], interior = [0, 0], low = [-1, 0]} : (tensor<5x16xf32>, tensor<f32>) -> tensor<6x16xf32>
  return %3 : tensor<6x16xf32>
}

// CHECK-LABEL: @interior_padding_stays(
// CHECK-NOT:   dltensor.border
// CHECK:       dltensor.pad
func.func @interior_padding_stays(%arg0: tensor<5x8xf32>) -> tensor<12x16xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x16xf32>} : () -> tensor<8x16xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x16xf32>) -> tensor<5x16xf32>
  %2 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.pad"(%1, %2) {high = [2, 0], interior = [1, 0], low = [1, 0]} : (tensor<5x16xf32>, tensor<f32>) -> tensor<12x16xf32>
  return %3 : tensor<12x16xf32>
}

// CHECK-LABEL: @product_that_is_needed_unpadded_stays(
// CHECK-NOT:   dltensor.border
// CHECK:       dltensor.pad
func.func @product_that_is_needed_unpadded_stays(%arg0: tensor<5x8xf32>) -> (tensor<5x16xf32>, tensor<8x16xf32>) {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x16xf32>} : () -> tensor<8x16xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<5x8xf32>, tensor<8x16xf32>) -> tensor<5x16xf32>
  %2 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.pad"(%1, %2) {high = [2, 0], interior = [0, 0], low = [1, 0]} : (tensor<5x16xf32>, tensor<f32>) -> tensor<8x16xf32>
  return %1, %3 : tensor<5x16xf32>, tensor<8x16xf32>
}

// CHECK-LABEL: @rows_a_page_apart_are_widened(
// CHECK:       dltensor.insert
// CHECK:       %[[ROWS:.*]] = "dltensor.slice"
// CHECK:       "dltensor.contract"(%[[ROWS]],
func.func @rows_a_page_apart_are_widened(%arg0: tensor<32x1024xf32>) -> tensor<32x256xf32> {
  %0 = "dlgraph.tanh"(%arg0) : (tensor<32x1024xf32>) -> tensor<32x1024xf32>
  %1 = "dlgraph.constant"() {value = dense<0.5> : tensor<1024x256xf32>} : () -> tensor<1024x256xf32>
  %2 = "dlgraph.contract"(%0, %1) {equation = "mk,kn->mn"} : (tensor<32x1024xf32>, tensor<1024x256xf32>) -> tensor<32x256xf32>
  return %2 : tensor<32x256xf32>
}

// CHECK-LABEL: @other_rows_stay(
// CHECK-NOT:   dltensor.insert
// CHECK:       return
func.func @other_rows_stay(%arg0: tensor<32x1000xf32>) -> tensor<32x256xf32> {
  %0 = "dlgraph.tanh"(%arg0) : (tensor<32x1000xf32>) -> tensor<32x1000xf32>
  %1 = "dlgraph.constant"() {value = dense<0.5> : tensor<1000x256xf32>} : () -> tensor<1000x256xf32>
  %2 = "dlgraph.contract"(%0, %1) {equation = "mk,kn->mn"} : (tensor<32x1000xf32>, tensor<1000x256xf32>) -> tensor<32x256xf32>
  return %2 : tensor<32x256xf32>
}

// CHECK-LABEL: @rows_that_a_panel_is_a_piece_of_are_widened(
// CHECK:       dltensor.insert{{.*}} -> tensor<128x784xf32>
func.func @rows_that_a_panel_is_a_piece_of_are_widened(%arg0: tensor<24x128xf32>, %arg1: tensor<128x768xf32>) -> tensor<24x32xf32> {
  %0 = "dlgraph.tanh"(%arg1) : (tensor<128x768xf32>) -> tensor<128x768xf32>
  %1 = "dlgraph.slice"(%0) {shape = [128, 32], starts = [0, 32], steps = [1, 1]} : (tensor<128x768xf32>) -> tensor<128x32xf32>
  %2 = "dlgraph.contract"(%arg0, %1) {equation = "mk,kn->mn"} : (tensor<24x128xf32>, tensor<128x32xf32>) -> tensor<24x32xf32>
  return %2 : tensor<24x32xf32>
}

// CHECK-LABEL: @pieces_that_use_every_set_stay(
// CHECK-NOT:   dltensor.insert
// CHECK:       return
func.func @pieces_that_use_every_set_stay(%arg0: tensor<24x128xf32>, %arg1: tensor<128x784xf32>) -> tensor<24x32xf32> {
  %0 = "dlgraph.tanh"(%arg1) : (tensor<128x784xf32>) -> tensor<128x784xf32>
  %1 = "dlgraph.slice"(%0) {shape = [128, 32], starts = [0, 32], steps = [1, 1]} : (tensor<128x784xf32>) -> tensor<128x32xf32>
  %2 = "dlgraph.contract"(%arg0, %1) {equation = "mk,kn->mn"} : (tensor<24x128xf32>, tensor<128x32xf32>) -> tensor<24x32xf32>
  return %2 : tensor<24x32xf32>
}

// CHECK-LABEL: @filters_share_a_pad(
// CHECK:       "dltensor.pad"({{.*}}) {high = [0, 0, 3], interior = [0, 0, 0], low = [0, 0, 2]}
// CHECK-NOT:   dltensor.pad
// CHECK:       return
func.func @filters_share_a_pad(%arg0: tensor<1x2x8xf32>, %arg1: tensor<2x2x3xf32>) -> (tensor<1x2x9xf32>, tensor<1x2x10xf32>) {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.pad"(%arg0, %0) {high = [0, 0, 1], interior = [0, 0, 0], low = [0, 0, 2]} : (tensor<1x2x8xf32>, tensor<f32>) -> tensor<1x2x11xf32>
  %3 = "dlgraph.conv"(%2, %arg1) {dilations = [1], groups = 1, strides = [1]} : (tensor<1x2x11xf32>, tensor<2x2x3xf32>) -> tensor<1x2x9xf32>
  %4 = "dlgraph.pad"(%arg0, %0) {high = [0, 0, 3], interior = [0, 0, 0], low = [0, 0, 1]} : (tensor<1x2x8xf32>, tensor<f32>) -> tensor<1x2x12xf32>
  %5 = "dlgraph.conv"(%4, %arg1) {dilations = [1], groups = 1, strides = [1]} : (tensor<1x2x12xf32>, tensor<2x2x3xf32>) -> tensor<1x2x10xf32>
  return %3, %5 : tensor<1x2x9xf32>, tensor<1x2x10xf32>
}

// CHECK-LABEL: @pads_of_two_values_stay(
// CHECK-NOT:   dltensor.slice
// CHECK:       return
func.func @pads_of_two_values_stay(%arg0: tensor<1x2x8xf32>, %arg1: tensor<2x2x3xf32>) -> (tensor<1x2x9xf32>, tensor<1x2x10xf32>) {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.pad"(%arg0, %0) {high = [0, 0, 1], interior = [0, 0, 0], low = [0, 0, 2]} : (tensor<1x2x8xf32>, tensor<f32>) -> tensor<1x2x11xf32>
  %3 = "dlgraph.conv"(%2, %arg1) {dilations = [1], groups = 1, strides = [1]} : (tensor<1x2x11xf32>, tensor<2x2x3xf32>) -> tensor<1x2x9xf32>
  %4 = "dlgraph.pad"(%arg0, %1) {high = [0, 0, 3], interior = [0, 0, 0], low = [0, 0, 1]} : (tensor<1x2x8xf32>, tensor<f32>) -> tensor<1x2x12xf32>
  %5 = "dlgraph.conv"(%4, %arg1) {dilations = [1], groups = 1, strides = [1]} : (tensor<1x2x12xf32>, tensor<2x2x3xf32>) -> tensor<1x2x10xf32>
  return %3, %5 : tensor<1x2x9xf32>, tensor<1x2x10xf32>
}

// CHECK-LABEL: @pieces_are_joined_inside_the_border(
// CHECK:       dltensor.border
// CHECK:       "dltensor.insert"{{.*}}starts = [1, 0]
// CHECK:       "dltensor.insert"{{.*}}starts = [4, 0]
func.func @pieces_are_joined_inside_the_border(%arg0: tensor<3x8xf32>, %arg1: tensor<2x8xf32>) -> tensor<8x8xf32> {
  %0 = tensor.concat dim(0) %arg0, %arg1 : (tensor<3x8xf32>, tensor<2x8xf32>) -> tensor<5x8xf32>
  %1 = "dlgraph.constant"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.pad"(%0, %1) {high = [2, 0], interior = [0, 0], low = [1, 0]} : (tensor<5x8xf32>, tensor<f32>) -> tensor<8x8xf32>
  return %2 : tensor<8x8xf32>
}

// CHECK-LABEL: @residual_reads_the_inside(
// CHECK:       %[[INSIDE:.*]] = "dltensor.slice"{{.*}}starts = [0, 0, 1, 0]
// CHECK:       "dltensor.add"(%{{.*}}, %[[INSIDE]],
func.func @residual_reads_the_inside(%arg0: tensor<1x2x5x8xf32>, %arg1: tensor<2x2x3x1xf32>) -> tensor<1x2x5x8xf32> {
  %0 = "dlgraph.tanh"(%arg0) : (tensor<1x2x5x8xf32>) -> tensor<1x2x5x8xf32>
  %1 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.pad"(%0, %1) {high = [0, 0, 1, 0], interior = [0, 0, 0, 0], low = [0, 0, 1, 0]} : (tensor<1x2x5x8xf32>, tensor<f32>) -> tensor<1x2x7x8xf32>
  %3 = "dlgraph.conv"(%2, %arg1) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x2x7x8xf32>, tensor<2x2x3x1xf32>) -> tensor<1x2x5x8xf32>
  %4 = "dlgraph.add"(%3, %0) : (tensor<1x2x5x8xf32>, tensor<1x2x5x8xf32>) -> tensor<1x2x5x8xf32>
  return %4 : tensor<1x2x5x8xf32>
}

// CHECK-LABEL: @long_chain_writes_inside_the_border(
// CHECK:       dltensor.border
// CHECK-NEXT:  dltensor.insert
func.func @long_chain_writes_inside_the_border(%0: tensor<5x8xf32>) -> tensor<8x8xf32> {
  %1 = "dlgraph.tanh"(%0) : (tensor<5x8xf32>) -> tensor<5x8xf32>
  %2 = "dlgraph.tanh"(%1) : (tensor<5x8xf32>) -> tensor<5x8xf32>
  %3 = "dlgraph.tanh"(%2) : (tensor<5x8xf32>) -> tensor<5x8xf32>
  %4 = "dlgraph.tanh"(%3) : (tensor<5x8xf32>) -> tensor<5x8xf32>
  %5 = "dlgraph.tanh"(%4) : (tensor<5x8xf32>) -> tensor<5x8xf32>
  %6 = "dlgraph.tanh"(%5) : (tensor<5x8xf32>) -> tensor<5x8xf32>
  %7 = "dlgraph.tanh"(%6) : (tensor<5x8xf32>) -> tensor<5x8xf32>
  %8 = "dlgraph.tanh"(%7) : (tensor<5x8xf32>) -> tensor<5x8xf32>
  %9 = "dlgraph.tanh"(%8) : (tensor<5x8xf32>) -> tensor<5x8xf32>
  %10 = "dlgraph.tanh"(%9) : (tensor<5x8xf32>) -> tensor<5x8xf32>
  %11 = "dlgraph.tanh"(%10) : (tensor<5x8xf32>) -> tensor<5x8xf32>
  %12 = "dlgraph.tanh"(%11) : (tensor<5x8xf32>) -> tensor<5x8xf32>
  %13 = "dlgraph.tanh"(%12) : (tensor<5x8xf32>) -> tensor<5x8xf32>
  %zero = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %padded = "dlgraph.pad"(%13, %zero) {high = [2, 0], interior = [0, 0], low = [1, 0]} : (tensor<5x8xf32>, tensor<f32>) -> tensor<8x8xf32>
  return %padded : tensor<8x8xf32>
}

// CHECK-LABEL: @rows_of_many_pages_get_one_more(
// CHECK:       tensor<8x5136xf32>
func.func @rows_of_many_pages_get_one_more(%x: tensor<8x4096xf32>, %w: tensor<4096x128xf32>) -> tensor<8x128xf32> {
  %0 = "dlgraph.tanh"(%x) : (tensor<8x4096xf32>) -> tensor<8x4096xf32>
  %1 = "dlgraph.contract"(%0, %w) {equation = "mk,kn->mn"} : (tensor<8x4096xf32>, tensor<4096x128xf32>) -> tensor<8x128xf32>
  return %1 : tensor<8x128xf32>
}

// CHECK-LABEL: @returned_rows_stay_as_they_are(
// CHECK-NOT:   dltensor.insert
// CHECK:       return
func.func @returned_rows_stay_as_they_are(%x: tensor<8x1024xf32>, %w: tensor<1024x128xf32>) -> (tensor<2x4x1024xf32>, tensor<8x128xf32>) {
  %0 = "dlgraph.tanh"(%x) : (tensor<8x1024xf32>) -> tensor<8x1024xf32>
  %1 = "dlgraph.contract"(%0, %w) {equation = "mk,kn->mn"} : (tensor<8x1024xf32>, tensor<1024x128xf32>) -> tensor<8x128xf32>
  %2 = "dlgraph.reshape"(%0) {shape = [2, 4, 1024]} : (tensor<8x1024xf32>) -> tensor<2x4x1024xf32>
  return %2, %1 : tensor<2x4x1024xf32>, tensor<8x128xf32>
}

// CHECK-LABEL: @a_concatenation_reads_the_inside(
// CHECK:       %[[PADDED:.*]] = "dltensor.insert"
// CHECK:       %[[INSIDE:.*]] = "dltensor.slice"(%[[PADDED]],
// CHECK:       tensor.concat dim(1) %[[INSIDE]],
func.func @a_concatenation_reads_the_inside(%x: tensor<1x2x5x6xf32>, %v: tensor<3x2x1x1xf32>, %w: tensor<3x3x3x1xf32>) -> tensor<1x6x5x6xf32> {
  %0 = "dlgraph.conv"(%x, %v) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x2x5x6xf32>, tensor<3x2x1x1xf32>) -> tensor<1x3x5x6xf32>
  %zero = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.pad"(%0, %zero) {high = [0, 0, 1, 0], interior = [0, 0, 0, 0], low = [0, 0, 1, 0]} : (tensor<1x3x5x6xf32>, tensor<f32>) -> tensor<1x3x7x6xf32>
  %2 = "dlgraph.conv"(%1, %w) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x3x7x6xf32>, tensor<3x3x3x1xf32>) -> tensor<1x3x5x6xf32>
  %3 = tensor.concat dim(1) %0, %2 : (tensor<1x3x5x6xf32>, tensor<1x3x5x6xf32>) -> tensor<1x6x5x6xf32>
  return %3 : tensor<1x6x5x6xf32>
}
