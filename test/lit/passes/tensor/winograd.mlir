// RUN: dlcomp-opt %s --convert-to-dltensor --use-winograd=target=x86-64-v4 | filecheck %s
// RUN: dlcomp-opt %s --convert-to-dltensor '--use-winograd=target=x86-64-v4+avx512_bf16 precision=bf16' \
// RUN:   | filecheck %s --check-prefix=BF16

// CHECK-LABEL: @sizes_that_tiles_do_not_divide(
// CHECK-NOT:   dltensor.conv
// CHECK:       dltensor.winograd_guard
// CHECK:       scf.if
// CHECK:       dltensor.tile_windows
// CHECK:       } else {
// CHECK:       dltensor.winograd_input
// CHECK:       dltensor.contract
// CHECK:       dltensor.winograd_output
func.func @sizes_that_tiles_do_not_divide(%arg0: tensor<1x64x15x14xf32>) -> tensor<1x64x15x14xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.pad"(%arg0, %0) {high = [0, 0, 1, 1], interior = [0, 0, 0, 0], low = [0, 0, 1, 1]} : (tensor<1x64x15x14xf32>, tensor<f32>) -> tensor<1x64x17x16xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x64x3x3xf32>} : () -> tensor<64x64x3x3xf32>
  %3 = "dlgraph.conv"(%1, %2) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x64x17x16xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x15x14xf32>
  return %3 : tensor<1x64x15x14xf32>
}

// CHECK-LABEL: @dynamic_sizes(
// CHECK-NOT:   dltensor.conv
// CHECK:       dltensor.winograd_input
// CHECK:       dltensor.contract
// CHECK:       dltensor.winograd_output
func.func @dynamic_sizes(%arg0: tensor<?x64x?x?xf32> {dlcomp.axes = ["n", "", "h", "w"]}) -> tensor<?x64x?x?xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.pad"(%arg0, %0) {high = [0, 0, 1, 1], interior = [0, 0, 0, 0], low = [0, 0, 1, 1]} : (tensor<?x64x?x?xf32>, tensor<f32>) -> tensor<?x64x?x?xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x64x3x3xf32>} : () -> tensor<64x64x3x3xf32>
  %3 = "dlgraph.conv"(%1, %2) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<?x64x?x?xf32>, tensor<64x64x3x3xf32>) -> tensor<?x64x?x?xf32>
  return %3 : tensor<?x64x?x?xf32>
}

// CHECK-LABEL: @large_image_is_banded(
// CHECK:       scf.if
// CHECK:       dltensor.tile_windows
// CHECK:       } else {
// CHECK:       dltensor.winograd_input
// CHECK:       dltensor.stash
// CHECK:       dltensor.contract
// CHECK:       dltensor.stash
// CHECK:       dltensor.winograd_output
// CHECK-NEXT:  scf.yield
func.func @large_image_is_banded(%arg0: tensor<1x32x202x202xf32>) -> tensor<1x32x200x200xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<32x32x3x3xf32>} : () -> tensor<32x32x3x3xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x32x202x202xf32>, tensor<32x32x3x3xf32>) -> tensor<1x32x200x200xf32>
  return %1 : tensor<1x32x200x200xf32>
}

// CHECK-LABEL: @large_weights_are_not_read_for_each_band(
// CHECK-NOT:   dltensor.stash
// CHECK:       dltensor.winograd_output
func.func @large_weights_are_not_read_for_each_band(%arg0: tensor<1x384x82x82xf32>) -> tensor<1x384x80x80xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<384x384x3x3xf32>} : () -> tensor<384x384x3x3xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x384x82x82xf32>, tensor<384x384x3x3xf32>) -> tensor<1x384x80x80xf32>
  return %1 : tensor<1x384x80x80xf32>
}

// CHECK-LABEL: @dilated_line(
// CHECK:       "dltensor.winograd_input"({{.*}}) {dilations = [3], strides = [1], taps = [5], tiles = [4]}
// BF16-LABEL:  @dilated_line(
// BF16-NOT:    winograd
// BF16:        dltensor.conv
func.func @dilated_line(%arg0: tensor<1x64x212xf32>) -> tensor<1x64x200xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x64x5xf32>} : () -> tensor<64x64x5xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [3], groups = 1, strides = [1]} : (tensor<1x64x212xf32>, tensor<64x64x5xf32>) -> tensor<1x64x200xf32>
  return %1 : tensor<1x64x200xf32>
}

// CHECK-LABEL: @long_filter_in_pieces(
// CHECK:       taps = [4], tiles = [4]
// CHECK:       "dltensor.overlap"({{.*}}) {axis = 3 : i64, count = 3 : i64, step = 1 : i64}
func.func @long_filter_in_pieces(%arg0: tensor<1x64x210xf32>) -> tensor<1x64x200xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x64x11xf32>} : () -> tensor<64x64x11xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1], groups = 1, strides = [1]} : (tensor<1x64x210xf32>, tensor<64x64x11xf32>) -> tensor<1x64x200xf32>
  return %1 : tensor<1x64x200xf32>
}

// CHECK-LABEL: @strided_line(
// CHECK:       strides = [2], taps = [3], tiles = [4]
func.func @strided_line(%arg0: tensor<1x512x801xf32>) -> tensor<1x512x400xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<512x512x3xf32>} : () -> tensor<512x512x3xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1], groups = 1, strides = [2]} : (tensor<1x512x801xf32>, tensor<512x512x3xf32>) -> tensor<1x512x400xf32>
  return %1 : tensor<1x512x400xf32>
}

// CHECK-LABEL: @strided_image(
// CHECK:       strides = [2, 2], taps = [3, 3]
// BF16-LABEL:  @strided_image(
// BF16-NOT:    winograd
// BF16:        dltensor.conv
func.func @strided_image(%arg0: tensor<1x256x57x57xf32>) -> tensor<1x512x28x28xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<512x256x3x3xf32>} : () -> tensor<512x256x3x3xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [2, 2]} : (tensor<1x256x57x57xf32>, tensor<512x256x3x3xf32>) -> tensor<1x512x28x28xf32>
  return %1 : tensor<1x512x28x28xf32>
}

// CHECK-LABEL: @small_strided_image_stays(
// CHECK-NOT:   winograd
// CHECK:       dltensor.conv
func.func @small_strided_image_stays(%arg0: tensor<1x64x15x14xf32>) -> tensor<1x64x7x6xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x64x3x3xf32>} : () -> tensor<64x64x3x3xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [2, 2]} : (tensor<1x64x15x14xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x7x6xf32>
  return %1 : tensor<1x64x7x6xf32>
}

// CHECK-LABEL: @stride_with_dilation_stays(
// CHECK-NOT:   winograd
// CHECK:       dltensor.conv
func.func @stride_with_dilation_stays(%arg0: tensor<1x64x409xf32>) -> tensor<1x64x199xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x64x5xf32>} : () -> tensor<64x64x5xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [3], groups = 1, strides = [2]} : (tensor<1x64x409xf32>, tensor<64x64x5xf32>) -> tensor<1x64x199xf32>
  return %1 : tensor<1x64x199xf32>
}

// CHECK-LABEL: @wide_groups(
// CHECK:       dltensor.winograd_guard{{.*}}(tensor<2x30x30xi32>
// CHECK:       dltensor.winograd_input
// CHECK:       equation = "abGCnyxc,abGFCcf->abGFnyxf"
func.func @wide_groups(%arg0: tensor<1x256x30x30xf32>) -> tensor<1x256x28x28xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<256x128x3x3xf32>} : () -> tensor<256x128x3x3xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 2, strides = [1, 1]} : (tensor<1x256x30x30xf32>, tensor<256x128x3x3xf32>) -> tensor<1x256x28x28xf32>
  return %1 : tensor<1x256x28x28xf32>
}

// CHECK-LABEL: @narrow_groups_stay(
// CHECK-NOT:   winograd
// CHECK:       dltensor.conv
func.func @narrow_groups_stay(%arg0: tensor<1x64x15x14xf32>) -> tensor<1x64x13x12xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x32x3x3xf32>} : () -> tensor<64x32x3x3xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 2, strides = [1, 1]} : (tensor<1x64x15x14xf32>, tensor<64x32x3x3xf32>) -> tensor<1x64x13x12xf32>
  return %1 : tensor<1x64x13x12xf32>
}

// CHECK-LABEL: @taps_that_do_not_overlap_stay(
// CHECK-NOT:   winograd
// CHECK:       dltensor.conv
func.func @taps_that_do_not_overlap_stay(%arg0: tensor<1x64x28x28xf32>) -> tensor<1x64x14x14xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x64x2x2xf32>} : () -> tensor<64x64x2x2xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [2, 2]} : (tensor<1x64x28x28xf32>, tensor<64x64x2x2xf32>) -> tensor<1x64x14x14xf32>
  return %1 : tensor<1x64x14x14xf32>
}

// CHECK-LABEL: @weights_that_are_an_input_are_transformed_in_each_run(
// CHECK:       dltensor.winograd_guard
// CHECK:       equation = "pt,FCctf->FpCcf"
// BF16-LABEL:  @weights_that_are_an_input_are_transformed_in_each_run(
// BF16-NOT:    winograd
// BF16:        return
func.func @weights_that_are_an_input_are_transformed_in_each_run(%arg0: tensor<2x64x30x30xf32>, %arg1: tensor<64x64x3x3xf32>) -> tensor<2x64x28x28xf32> {
  %0 = "dlgraph.conv"(%arg0, %arg1) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<2x64x30x30xf32>, tensor<64x64x3x3xf32>) -> tensor<2x64x28x28xf32>
  return %0 : tensor<2x64x28x28xf32>
}

// CHECK-LABEL: @a_small_image_does_not_repay_that(
// CHECK-NOT:   winograd
// CHECK:       dltensor.conv
func.func @a_small_image_does_not_repay_that(%arg0: tensor<1x64x15x14xf32>, %arg1: tensor<64x64x3x3xf32>) -> tensor<1x64x13x12xf32> {
  %0 = "dlgraph.conv"(%arg0, %arg1) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x64x15x14xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x13x12xf32>
  return %0 : tensor<1x64x13x12xf32>
}

// CHECK-LABEL: @infinite_weights_stay(
// CHECK-NOT:   winograd
// CHECK:       dltensor.conv
func.func @infinite_weights_stay(%arg0: tensor<1x64x15x14xf32>) -> tensor<1x64x13x12xf32> {
  %0 = "dlgraph.constant"() {value = dense<0x7F800000> : tensor<64x64x3x3xf32>} : () -> tensor<64x64x3x3xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x64x15x14xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x13x12xf32>
  return %1 : tensor<1x64x13x12xf32>
}

// CHECK-LABEL: @one_position_does_not_repay_larger_weights(
// CHECK-NOT:   winograd
// CHECK:       dltensor.conv
func.func @one_position_does_not_repay_larger_weights(%arg0: tensor<1x64x3x3xf32>) -> tensor<1x64x1x1xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x64x3x3xf32>} : () -> tensor<64x64x3x3xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x64x3x3xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x1x1xf32>
  return %1 : tensor<1x64x1x1xf32>
}
