// RUN: dlcomp-opt %s --convert-to-dltensor --assign-layouts=target=x86-64-v4 --fold-constants \
// RUN:   | filecheck %s

// CHECK-LABEL: @convolution_writes_blocks_of_channels(
// CHECK:       %[[CONV:.*]] = "dltensor.conv"
// CHECK:       "dltensor.pack"(%[[CONV]], %{{.*}}) {axis = 1
// CHECK:       dltensor.unpack
// CHECK-NEXT:  return
func.func @convolution_writes_blocks_of_channels(%arg0: tensor<1x64x4x5xf32>) -> tensor<1x64x4x5xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x64x1x1xf32>} : () -> tensor<64x64x1x1xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x64x4x5xf32>, tensor<64x64x1x1xf32>) -> tensor<1x64x4x5xf32>
  return %1 : tensor<1x64x4x5xf32>
}

// CHECK-LABEL: @blocks_last_through_elementwise_ops(
// CHECK:       dltensor.conv
// CHECK-NOT:   dltensor.unpack
// CHECK:       dltensor.add
// CHECK-NOT:   dltensor.unpack
// CHECK:       dltensor.max
// CHECK:       dltensor.unpack
// CHECK-NEXT:  return
func.func @blocks_last_through_elementwise_ops(%arg0: tensor<1x64x4x5xf32>) -> tensor<1x64x4x5xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x64x1x1xf32>} : () -> tensor<64x64x1x1xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x64x4x5xf32>, tensor<64x64x1x1xf32>) -> tensor<1x64x4x5xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x1x1xf32>} : () -> tensor<64x1x1xf32>
  %3 = "dlgraph.broadcast"(%2) {shape = [1, 64, 4, 5]} : (tensor<64x1x1xf32>) -> tensor<1x64x4x5xf32>
  %4 = "dlgraph.add"(%1, %3) : (tensor<1x64x4x5xf32>, tensor<1x64x4x5xf32>) -> tensor<1x64x4x5xf32>
  %5 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %6 = "dlgraph.broadcast"(%5) {shape = [1, 64, 4, 5]} : (tensor<f32>) -> tensor<1x64x4x5xf32>
  %7 = "dlgraph.max"(%4, %6) : (tensor<1x64x4x5xf32>, tensor<1x64x4x5xf32>) -> tensor<1x64x4x5xf32>
  return %7 : tensor<1x64x4x5xf32>
}

// CHECK-LABEL: @blocks_last_through_pooling(
// CHECK:       dltensor.conv
// CHECK-NOT:   dltensor.unpack
// CHECK:       dltensor.pad
// CHECK-NOT:   dltensor.unpack
// CHECK:       dltensor.window
// CHECK:       dltensor.unpack
// CHECK-NEXT:  return
func.func @blocks_last_through_pooling(%arg0: tensor<1x64x4x5xf32>) -> tensor<1x64x2x3xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x64x1x1xf32>} : () -> tensor<64x64x1x1xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x64x4x5xf32>, tensor<64x64x1x1xf32>) -> tensor<1x64x4x5xf32>
  %2 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.pad"(%1, %2) {high = [0, 0, 1, 1], interior = [0, 0, 0, 0], low = [0, 0, 1, 1]} : (tensor<1x64x4x5xf32>, tensor<f32>) -> tensor<1x64x6x7xf32>
  %4 = "dlgraph.window"(%3) {dilations = [1, 1, 1, 1], kind = "max", strides = [1, 1, 2, 2], window = [1, 1, 3, 3]} : (tensor<1x64x6x7xf32>) -> tensor<1x64x2x3xf32>
  return %4 : tensor<1x64x2x3xf32>
}

// CHECK-LABEL: @blocks_last_through_concat(
// CHECK:       tensor.concat {{.*}} -> tensor<1x{{[0-9]+}}x4x5x{{[0-9]+}}xf32>
// CHECK:       dltensor.unpack
// CHECK-NEXT:  return
func.func @blocks_last_through_concat(%arg0: tensor<1x64x4x5xf32>) -> tensor<1x192x4x5xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x64x1x1xf32>} : () -> tensor<64x64x1x1xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x64x4x5xf32>, tensor<64x64x1x1xf32>) -> tensor<1x64x4x5xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<128x64x1x1xf32>} : () -> tensor<128x64x1x1xf32>
  %3 = "dlgraph.conv"(%arg0, %2) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x64x4x5xf32>, tensor<128x64x1x1xf32>) -> tensor<1x128x4x5xf32>
  %concat = tensor.concat dim(1) %1, %3 : (tensor<1x64x4x5xf32>, tensor<1x128x4x5xf32>) -> tensor<1x192x4x5xf32>
  return %concat : tensor<1x192x4x5xf32>
}

// CHECK-LABEL: @padded_channels_end_the_blocks(
// CHECK:       dltensor.conv
// CHECK:       %[[PLAIN:.*]] = "dltensor.unpack"
// CHECK:       "dltensor.pad"(%[[PLAIN]],
func.func @padded_channels_end_the_blocks(%arg0: tensor<1x64x4x5xf32>) -> tensor<1x65x4x5xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x64x1x1xf32>} : () -> tensor<64x64x1x1xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x64x4x5xf32>, tensor<64x64x1x1xf32>) -> tensor<1x64x4x5xf32>
  %2 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.pad"(%1, %2) {high = [0, 0, 0, 0], interior = [0, 0, 0, 0], low = [0, 1, 0, 0]} : (tensor<1x64x4x5xf32>, tensor<f32>) -> tensor<1x65x4x5xf32>
  return %3 : tensor<1x65x4x5xf32>
}

// CHECK-LABEL: @no_blocks_without_a_convolution(
// CHECK-NOT:   pack
// CHECK:       return
func.func @no_blocks_without_a_convolution(%arg0: tensor<1x64x4x5xf32>) -> tensor<1x64x3x4xf32> {
  %0 = "dlgraph.tanh"(%arg0) : (tensor<1x64x4x5xf32>) -> tensor<1x64x4x5xf32>
  %1 = "dlgraph.window"(%0) {dilations = [1, 1, 1, 1], kind = "max", strides = [1, 1, 1, 1], window = [1, 1, 2, 2]} : (tensor<1x64x4x5xf32>) -> tensor<1x64x3x4xf32>
  return %1 : tensor<1x64x3x4xf32>
}

// CHECK-LABEL: @constant_weights_are_packed_at_compile_time(
// CHECK-NOT:   dltensor.pack
// CHECK:       %[[PANELS:.*]] = "dltensor.unpack"
// CHECK:       "dltensor.contract"(%arg0, %[[PANELS]],
func.func @constant_weights_are_packed_at_compile_time(%arg0: tensor<9x24xf32>) -> tensor<9x200xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<24x200xf32>} : () -> tensor<24x200xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<9x24xf32>, tensor<24x200xf32>) -> tensor<9x200xf32>
  return %1 : tensor<9x200xf32>
}

// CHECK-LABEL: @transposed_operand_is_packed_for_many_rows(
// CHECK:       "dltensor.pack"(%arg1,
func.func @transposed_operand_is_packed_for_many_rows(%arg0: tensor<70x8xf32>, %arg1: tensor<40x8xf32>) -> tensor<70x40xf32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "mk,nk->mn"} : (tensor<70x8xf32>, tensor<40x8xf32>) -> tensor<70x40xf32>
  return %0 : tensor<70x40xf32>
}

// CHECK-LABEL: @one_row_does_not_repay_packing(
// CHECK-NOT:   pack
// CHECK:       return
func.func @one_row_does_not_repay_packing(%arg0: tensor<1x8xf32>, %arg1: tensor<40x8xf32>) -> tensor<1x40xf32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "mk,nk->mn"} : (tensor<1x8xf32>, tensor<40x8xf32>) -> tensor<1x40xf32>
  return %0 : tensor<1x40xf32>
}

// CHECK-LABEL: @rows_that_are_read_transposed(
// CHECK:       "dltensor.pack"(%arg0, %{{.*}}) {axis = 1 : i64, block = {{.*}}, order = [1, 0]}
func.func @rows_that_are_read_transposed(%arg0: tensor<200x100xf32>, %arg1: tensor<200x64xf32>) -> tensor<100x64xf32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "km,kn->mn"} : (tensor<200x100xf32>, tensor<200x64xf32>) -> tensor<100x64xf32>
  return %0 : tensor<100x64xf32>
}

// CHECK-LABEL: @not_if_they_stay_cached(
// CHECK-NOT:   "dltensor.pack"(%arg0
// CHECK:       return
func.func @not_if_they_stay_cached(%arg0: tensor<20x100xf32>, %arg1: tensor<20x64xf32>) -> tensor<100x64xf32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "km,kn->mn"} : (tensor<20x100xf32>, tensor<20x64xf32>) -> tensor<100x64xf32>
  return %0 : tensor<100x64xf32>
}

// CHECK-LABEL: @a_norm_of_blocks_has_its_channels_last(
// CHECK:       "dltensor.layer_norm"{{.*}} -> tensor<1x1x5x5x64xf32>
func.func @a_norm_of_blocks_has_its_channels_last(%arg0: tensor<1x3x5x5xf32>, %arg1: tensor<64x3x1x1xf32>) -> tensor<1x64x5x5xf32> {
  %0 = "dlgraph.conv"(%arg0, %arg1) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x3x5x5xf32>, tensor<64x3x1x1xf32>) -> tensor<1x64x5x5xf32>
  %1 = "dlgraph.layer_norm"(%0) {axis = 1, epsilon = 1.0e-5 : f64} : (tensor<1x64x5x5xf32>) -> tensor<1x64x5x5xf32>
  return %1 : tensor<1x64x5x5xf32>
}

// CHECK-LABEL: @a_norm_of_planes_stays(
// CHECK-NOT:   pack
// CHECK:       return
func.func @a_norm_of_planes_stays(%arg0: tensor<1x64x5x5xf32>) -> tensor<1x64x5x5xf32> {
  %0 = "dlgraph.layer_norm"(%arg0) {axis = 1, epsilon = 1.0e-5 : f64} : (tensor<1x64x5x5xf32>) -> tensor<1x64x5x5xf32>
  return %0 : tensor<1x64x5x5xf32>
}

// CHECK-LABEL: @patches_that_become_tokens_are_no_channels(
// CHECK-NOT:   block = 25
// CHECK-NOT:   block = 26
// CHECK:       return
func.func @patches_that_become_tokens_are_no_channels(%arg0: tensor<1x3x25xf32>, %arg1: tensor<64x3x1xf32>, %arg2: tensor<1x1x64xf32>) -> tensor<1x26x64xf32> {
  %0 = "dlgraph.conv"(%arg0, %arg1) {dilations = [1], groups = 1, strides = [1]} : (tensor<1x3x25xf32>, tensor<64x3x1xf32>) -> tensor<1x64x25xf32>
  %1 = "dlgraph.transpose"(%0) {perm = [0, 2, 1]} : (tensor<1x64x25xf32>) -> tensor<1x25x64xf32>
  %2 = tensor.concat dim(1) %arg2, %1 : (tensor<1x1x64xf32>, tensor<1x25x64xf32>) -> tensor<1x26x64xf32>
  return %2 : tensor<1x26x64xf32>
}

// CHECK-LABEL: @few_features_stay_in_planes(
// CHECK-NOT:   pack
// CHECK:       return
func.func @few_features_stay_in_planes(%arg0: tensor<1x3x36x36xf32>) -> tensor<1x4x32x32xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<4x3x3x3xf32>} : () -> tensor<4x3x3x3xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x3x36x36xf32>, tensor<4x3x3x3xf32>) -> tensor<1x4x34x34xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<4x4x3x3xf32>} : () -> tensor<4x4x3x3xf32>
  %3 = "dlgraph.conv"(%1, %2) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x4x34x34xf32>, tensor<4x4x3x3xf32>) -> tensor<1x4x32x32xf32>
  return %3 : tensor<1x4x32x32xf32>
}

// CHECK-LABEL: @a_shallow_result_stays_in_planes(
// CHECK-NOT:   pack
// CHECK:       return
func.func @a_shallow_result_stays_in_planes(%arg0: tensor<1x8x32x32xf32>) -> tensor<1x64x32x32xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x8x1x1xf32>} : () -> tensor<64x8x1x1xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x8x32x32xf32>, tensor<64x8x1x1xf32>) -> tensor<1x64x32x32xf32>
  return %1 : tensor<1x64x32x32xf32>
}

// CHECK-LABEL: @wide_layers_take_blocks_from_the_first_on(
// CHECK:       dltensor.conv
// CHECK:       dltensor.pack
// CHECK:       dltensor.conv
// CHECK:       dltensor.pack
func.func @wide_layers_take_blocks_from_the_first_on(%arg0: tensor<1x8x34x34xf32>) -> tensor<1x64x32x32xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x8x1x1xf32>} : () -> tensor<64x8x1x1xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x8x34x34xf32>, tensor<64x8x1x1xf32>) -> tensor<1x64x34x34xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x64x3x3xf32>} : () -> tensor<64x64x3x3xf32>
  %3 = "dlgraph.conv"(%1, %2) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x64x34x34xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x32x32xf32>
  return %3 : tensor<1x64x32x32xf32>
}

// CHECK-LABEL: @many_planes_are_padded_as_blocks(
// CHECK:       dltensor.pack
// CHECK:       dltensor.pad
// CHECK:       dltensor.conv
func.func @many_planes_are_padded_as_blocks(%arg0: tensor<1x64x14x14xf32>) -> tensor<1x64x14x14xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.pad"(%arg0, %0) {high = [0, 0, 1, 1], interior = [0, 0, 0, 0], low = [0, 0, 1, 1]} : (tensor<1x64x14x14xf32>, tensor<f32>) -> tensor<1x64x16x16xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x64x3x3xf32>} : () -> tensor<64x64x3x3xf32>
  %3 = "dlgraph.conv"(%1, %2) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x64x16x16xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x14x14xf32>
  return %3 : tensor<1x64x14x14xf32>
}

// CHECK-LABEL: @a_block_covers_small_groups(
// CHECK:       %[[CONV:.*]] = "dltensor.conv"
// CHECK:       "dltensor.pack"(%[[CONV]], {{.*}} -> tensor<1x2x4x5x32xf32>
func.func @a_block_covers_small_groups(%arg0: tensor<1x64x4x5xf32>, %arg1: tensor<64x4x1x1xf32>) -> tensor<1x64x4x5xf32> {
  %0 = "dlgraph.conv"(%arg0, %arg1) {dilations = [1, 1], groups = 16, strides = [1, 1]} : (tensor<1x64x4x5xf32>, tensor<64x4x1x1xf32>) -> tensor<1x64x4x5xf32>
  return %0 : tensor<1x64x4x5xf32>
}

// CHECK-LABEL: @groups_that_divide_no_vector_are_blocks(
// CHECK:       %[[CONV:.*]] = "dltensor.conv"
// CHECK:       "dltensor.pack"(%[[CONV]], {{.*}} -> tensor<1x4x4x5x24xf32>
func.func @groups_that_divide_no_vector_are_blocks(%arg0: tensor<1x96x4x5xf32>, %arg1: tensor<96x24x1x1xf32>) -> tensor<1x96x4x5xf32> {
  %0 = "dlgraph.conv"(%arg0, %arg1) {dilations = [1, 1], groups = 4, strides = [1, 1]} : (tensor<1x96x4x5xf32>, tensor<96x24x1x1xf32>) -> tensor<1x96x4x5xf32>
  return %0 : tensor<1x96x4x5xf32>
}

// CHECK-LABEL: @a_returned_resize_is_in_planes(
// CHECK:       dltensor.gather{{.*}} -> tensor<1x64x4x40xf32>
// CHECK-NEXT:  return
func.func @a_returned_resize_is_in_planes(%arg0: tensor<1x64x4x5xf32>, %arg1: tensor<64x64x1x1xf32>, %arg2: tensor<40xi64>) -> tensor<1x64x4x40xf32> {
  %0 = "dlgraph.conv"(%arg0, %arg1) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x64x4x5xf32>, tensor<64x64x1x1xf32>) -> tensor<1x64x4x5xf32>
  %1 = "dlgraph.gather"(%0, %arg2) {axis = 3} : (tensor<1x64x4x5xf32>, tensor<40xi64>) -> tensor<1x64x4x40xf32>
  return %1 : tensor<1x64x4x40xf32>
}

// CHECK-LABEL: @tokens_are_resized_as_they_lie(
// CHECK:       dltensor.gather{{.*}} -> tensor<1x1x4x40x64xf32>
func.func @tokens_are_resized_as_they_lie(%arg0: tensor<1x20x64xf32>, %arg1: tensor<64x64x1x1xf32>, %arg2: tensor<40xi64>) -> tensor<1x64x4x40xf32> {
  %0 = "dlgraph.transpose"(%arg0) {perm = [0, 2, 1]} : (tensor<1x20x64xf32>) -> tensor<1x64x20xf32>
  %1 = "dlgraph.reshape"(%0) {shape = [1, 64, 4, 5]} : (tensor<1x64x20xf32>) -> tensor<1x64x4x5xf32>
  %2 = "dlgraph.gather"(%1, %arg2) {axis = 3} : (tensor<1x64x4x5xf32>, tensor<40xi64>) -> tensor<1x64x4x40xf32>
  %3 = "dlgraph.conv"(%2, %arg1) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x64x4x40xf32>, tensor<64x64x1x1xf32>) -> tensor<1x64x4x40xf32>
  return %3 : tensor<1x64x4x40xf32>
}

// CHECK-LABEL: @a_part_of_each_block_is_padded_as_a_block(
// CHECK:       dltensor.pad{{.*}} -> tensor<1x3x6x7x16xf32>
func.func @a_part_of_each_block_is_padded_as_a_block(%arg0: tensor<1x64x4x5xf32>) -> tensor<1x48x6x7xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x64x1x1xf32>} : () -> tensor<64x64x1x1xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x64x4x5xf32>, tensor<64x64x1x1xf32>) -> tensor<1x64x4x5xf32>
  %2 = "dlgraph.slice"(%1) {shape = [1, 48, 4, 5], starts = [0, 16, 0, 0], steps = [1, 1, 1, 1]} : (tensor<1x64x4x5xf32>) -> tensor<1x48x4x5xf32>
  %3 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %4 = "dlgraph.pad"(%2, %3) {high = [0, 0, 1, 1], interior = [0, 0, 0, 0], low = [0, 0, 1, 1]} : (tensor<1x48x4x5xf32>, tensor<f32>) -> tensor<1x48x6x7xf32>
  return %4 : tensor<1x48x6x7xf32>
}

// CHECK-LABEL: @an_odd_part_of_each_block_is_padded_as_planes(
// CHECK:       dltensor.pad{{.*}} -> tensor<1x48x6x7xf32>
func.func @an_odd_part_of_each_block_is_padded_as_planes(%arg0: tensor<1x64x4x5xf32>) -> tensor<1x48x6x7xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<64x64x1x1xf32>} : () -> tensor<64x64x1x1xf32>
  %1 = "dlgraph.conv"(%arg0, %0) {dilations = [1, 1], groups = 1, strides = [1, 1]} : (tensor<1x64x4x5xf32>, tensor<64x64x1x1xf32>) -> tensor<1x64x4x5xf32>
  %2 = "dlgraph.slice"(%1) {shape = [1, 48, 4, 5], starts = [0, 3, 0, 0], steps = [1, 1, 1, 1]} : (tensor<1x64x4x5xf32>) -> tensor<1x48x4x5xf32>
  %3 = "dlgraph.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %4 = "dlgraph.pad"(%2, %3) {high = [0, 0, 1, 1], interior = [0, 0, 0, 0], low = [0, 0, 1, 1]} : (tensor<1x48x4x5xf32>, tensor<f32>) -> tensor<1x48x6x7xf32>
  return %4 : tensor<1x48x6x7xf32>
}

// CHECK-LABEL: @probabilities_stay_the_rows(
// CHECK:       %[[SHARES:.*]] = "dltensor.softmax"
// CHECK:       "dltensor.contract"(%{{.*}}, %[[SHARES]], %{{.*}}) {equation = "hdk,hqk->hqd"}
// CHECK:       dltensor.transpose
func.func @probabilities_stay_the_rows(%arg0: tensor<2x16x11xf32>, %arg1: tensor<2x40x11xf32>) -> tensor<2x16x40xf32> {
  %0 = "dlgraph.softmax"(%arg1) {axis = 2} : (tensor<2x40x11xf32>) -> tensor<2x40x11xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "hdk,hqk->hdq"} : (tensor<2x16x11xf32>, tensor<2x40x11xf32>) -> tensor<2x16x40xf32>
  return %1 : tensor<2x16x40xf32>
}

// CHECK-LABEL: @probabilities_are_the_columns_for_few_features(
// CHECK:       equation = "hdk,hqk->hdq"
func.func @probabilities_are_the_columns_for_few_features(%arg0: tensor<2x3x11xf32>, %arg1: tensor<2x40x11xf32>) -> tensor<2x3x40xf32> {
  %0 = "dlgraph.softmax"(%arg1) {axis = 2} : (tensor<2x40x11xf32>) -> tensor<2x40x11xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "hdk,hqk->hdq"} : (tensor<2x3x11xf32>, tensor<2x40x11xf32>) -> tensor<2x3x40xf32>
  return %1 : tensor<2x3x40xf32>
}
