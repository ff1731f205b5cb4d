// RUN: dlcomp-opt %s --use-integer-products=target=x86-64-v3 | filecheck %s
// RUN: dlcomp-opt %s --use-integer-products=target=aarch64 | filecheck %s --check-prefix=PLAIN
// RUN: dlcomp-opt %s --use-integer-products=target=x86-64-v4+avx512_vnni \
// RUN:   | filecheck %s --check-prefix=VNNI

// A target without a dot instruction is faster in floats.
// PLAIN-NOT: dlgraph.widen

// VNNI-LABEL:  @scales_go_after_the_sum(
// VNNI:        "dlgraph.widen"(%arg0)
// CHECK-LABEL: @scales_go_after_the_sum(
// CHECK:       %[[DATA:.*]] = "dlgraph.cast"(%arg0) : (tensor<2x4xui8>) -> tensor<2x4xi16>
// CHECK:       "dlgraph.widen"(%[[DATA]])
// CHECK:       "dlgraph.contract"{{.*}} -> tensor<2x2xi32>
// CHECK:       "dlgraph.mul"{{.*}} -> tensor<2x2xf32>
func.func @scales_go_after_the_sum(%x: tensor<2x4xui8>) -> (tensor<2x2xf32>) {
  %0 = "dlgraph.constant"() {value = dense<[[1, 2], [3, 4], [5, 6], [7, 65]]> : tensor<4x2xi8>} : () -> tensor<4x2xi8>
  %1 = "dlgraph.cast"(%x) : (tensor<2x4xui8>) -> tensor<2x4xf32>
  %2 = "dlgraph.cast"(%0) : (tensor<4x2xi8>) -> tensor<4x2xf32>
  %3 = "dlgraph.constant"() {value = dense<[0.5, 0.25]> : tensor<2xf32>} : () -> tensor<2xf32>
  %4 = "dlgraph.broadcast"(%3) {shape = [4, 2]} : (tensor<2xf32>) -> tensor<4x2xf32>
  %5 = "dlgraph.mul"(%2, %4) : (tensor<4x2xf32>, tensor<4x2xf32>) -> tensor<4x2xf32>
  %6 = "dlgraph.contract"(%1, %5) {equation = "mk,kn->mn"} : (tensor<2x4xf32>, tensor<4x2xf32>) -> tensor<2x2xf32>
  return %6 : tensor<2x2xf32>
}

// CHECK-LABEL: @scales_along_the_sum(
// CHECK-NOT:   dlgraph.widen
// CHECK:       return
func.func @scales_along_the_sum(%x: tensor<2x4xui8>) -> (tensor<2x2xf32>) {
  %0 = "dlgraph.constant"() {value = dense<[[1, 2], [3, 4], [5, 6], [7, 8]]> : tensor<4x2xi8>} : () -> tensor<4x2xi8>
  %1 = "dlgraph.cast"(%x) : (tensor<2x4xui8>) -> tensor<2x4xf32>
  %2 = "dlgraph.cast"(%0) : (tensor<4x2xi8>) -> tensor<4x2xf32>
  %3 = "dlgraph.constant"() {value = dense<[[1.0], [2.0], [3.0], [4.0]]> : tensor<4x1xf32>} : () -> tensor<4x1xf32>
  %4 = "dlgraph.broadcast"(%3) {shape = [4, 2]} : (tensor<4x1xf32>) -> tensor<4x2xf32>
  %5 = "dlgraph.mul"(%2, %4) : (tensor<4x2xf32>, tensor<4x2xf32>) -> tensor<4x2xf32>
  %6 = "dlgraph.contract"(%1, %5) {equation = "mk,kn->mn"} : (tensor<2x4xf32>, tensor<4x2xf32>) -> tensor<2x2xf32>
  return %6 : tensor<2x2xf32>
}

// CHECK-LABEL: @two_small_activations(
// CHECK-NOT:   dlgraph.widen
// CHECK:       return
func.func @two_small_activations(%x: tensor<2x4xui8>, %w: tensor<4x2xi8>) -> (tensor<2x2xf32>) {
  %0 = "dlgraph.cast"(%x) : (tensor<2x4xui8>) -> tensor<2x4xf32>
  %1 = "dlgraph.cast"(%w) : (tensor<4x2xi8>) -> tensor<4x2xf32>
  %2 = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.broadcast"(%2) {shape = [4, 2]} : (tensor<f32>) -> tensor<4x2xf32>
  %4 = "dlgraph.mul"(%1, %3) : (tensor<4x2xf32>, tensor<4x2xf32>) -> tensor<4x2xf32>
  %5 = "dlgraph.contract"(%0, %4) {equation = "mk,kn->mn"} : (tensor<2x4xf32>, tensor<4x2xf32>) -> tensor<2x2xf32>
  return %5 : tensor<2x2xf32>
}

// CHECK-LABEL: @weights_of_a_reduced_range_take_bytes(
// CHECK:       "dlgraph.widen"(%arg0)
func.func @weights_of_a_reduced_range_take_bytes(%x: tensor<2x4xui8>) -> (tensor<2x2xf32>) {
  %0 = "dlgraph.constant"() {value = dense<[[1, 2], [3, 4], [5, 6], [7, 64]]> : tensor<4x2xi8>} : () -> tensor<4x2xi8>
  %1 = "dlgraph.cast"(%x) : (tensor<2x4xui8>) -> tensor<2x4xf32>
  %2 = "dlgraph.cast"(%0) : (tensor<4x2xi8>) -> tensor<4x2xf32>
  %3 = "dlgraph.constant"() {value = dense<[0.5, 0.25]> : tensor<2xf32>} : () -> tensor<2xf32>
  %4 = "dlgraph.broadcast"(%3) {shape = [4, 2]} : (tensor<2xf32>) -> tensor<4x2xf32>
  %5 = "dlgraph.mul"(%2, %4) : (tensor<4x2xf32>, tensor<4x2xf32>) -> tensor<4x2xf32>
  %6 = "dlgraph.contract"(%1, %5) {equation = "mk,kn->mn"} : (tensor<2x4xf32>, tensor<4x2xf32>) -> tensor<2x2xf32>
  return %6 : tensor<2x2xf32>
}

// CHECK-LABEL: @two_large_activations(
// CHECK:       dlgraph.widen
// CHECK:       "dlgraph.contract"{{.*}} -> tensor<32x32xi32>
func.func @two_large_activations(%x: tensor<32x32xui8>, %w: tensor<32x32xi8>) -> tensor<32x32xf32> {
  %left = "dlgraph.cast"(%x) : (tensor<32x32xui8>) -> tensor<32x32xf32>
  %w1 = "dlgraph.cast"(%w) : (tensor<32x32xi8>) -> tensor<32x32xf32>
  %scale0 = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %scale = "dlgraph.broadcast"(%scale0) {shape = [32, 32]} : (tensor<f32>) -> tensor<32x32xf32>
  %right = "dlgraph.mul"(%w1, %scale) : (tensor<32x32xf32>, tensor<32x32xf32>) -> tensor<32x32xf32>
  %product = "dlgraph.contract"(%left, %right) {equation = "mk,kn->mn"} : (tensor<32x32xf32>, tensor<32x32xf32>) -> tensor<32x32xf32>
  return %product : tensor<32x32xf32>
}

// CHECK-LABEL: @probabilities_stay_floats(
// CHECK-NOT:   dlgraph.widen
// CHECK:       return
func.func @probabilities_stay_floats(%x: tensor<32x32xf32>, %w: tensor<32x32xi8>) -> tensor<32x32xf32> {
  %odds = "dlgraph.softmax"(%x) {axis = 1} : (tensor<32x32xf32>) -> tensor<32x32xf32>
  %codes = "dlgraph.cast"(%odds) : (tensor<32x32xf32>) -> tensor<32x32xui8>
  %left = "dlgraph.cast"(%codes) : (tensor<32x32xui8>) -> tensor<32x32xf32>
  %w1 = "dlgraph.cast"(%w) : (tensor<32x32xi8>) -> tensor<32x32xf32>
  %scale0 = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %scale = "dlgraph.broadcast"(%scale0) {shape = [32, 32]} : (tensor<f32>) -> tensor<32x32xf32>
  %right = "dlgraph.mul"(%w1, %scale) : (tensor<32x32xf32>, tensor<32x32xf32>) -> tensor<32x32xf32>
  %product = "dlgraph.contract"(%left, %right) {equation = "mk,kn->mn"} : (tensor<32x32xf32>, tensor<32x32xf32>) -> tensor<32x32xf32>
  return %product : tensor<32x32xf32>
}

// CHECK-LABEL: @a_zero_point_of_a_wider_type(
// CHECK:       "dlgraph.contract"{{.*}} -> tensor<2x2xi32>
func.func @a_zero_point_of_a_wider_type(%x: tensor<2x4xui8>, %zero: tensor<ui8>) -> tensor<2x2xf32> {
  %0 = "dlgraph.cast"(%zero) : (tensor<ui8>) -> tensor<i64>
  %1 = "dlgraph.cast"(%0) : (tensor<i64>) -> tensor<i32>
  %2 = "dlgraph.broadcast"(%1) {shape = [2, 4]} : (tensor<i32>) -> tensor<2x4xi32>
  %3 = "dlgraph.cast"(%x) : (tensor<2x4xui8>) -> tensor<2x4xi32>
  %4 = "dlgraph.sub"(%3, %2) : (tensor<2x4xi32>, tensor<2x4xi32>) -> tensor<2x4xi32>
  %5 = "dlgraph.cast"(%4) : (tensor<2x4xi32>) -> tensor<2x4xf32>
  %6 = "dlgraph.constant"() {value = dense<65> : tensor<4x2xi8>} : () -> tensor<4x2xi8>
  %7 = "dlgraph.cast"(%6) : (tensor<4x2xi8>) -> tensor<4x2xf32>
  %8 = "dlgraph.contract"(%5, %7) {equation = "mk,kn->mn"} : (tensor<2x4xf32>, tensor<4x2xf32>) -> tensor<2x2xf32>
  return %8 : tensor<2x2xf32>
}

// CHECK-LABEL: @a_zero_point_of_any_size(
// CHECK-NOT:   dlgraph.widen
// CHECK:       return
func.func @a_zero_point_of_any_size(%x: tensor<2x4xui8>, %zero: tensor<i64>) -> tensor<2x2xf32> {
  %0 = "dlgraph.cast"(%zero) : (tensor<i64>) -> tensor<i32>
  %1 = "dlgraph.broadcast"(%0) {shape = [2, 4]} : (tensor<i32>) -> tensor<2x4xi32>
  %2 = "dlgraph.cast"(%x) : (tensor<2x4xui8>) -> tensor<2x4xi32>
  %3 = "dlgraph.sub"(%2, %1) : (tensor<2x4xi32>, tensor<2x4xi32>) -> tensor<2x4xi32>
  %4 = "dlgraph.cast"(%3) : (tensor<2x4xi32>) -> tensor<2x4xf32>
  %5 = "dlgraph.constant"() {value = dense<65> : tensor<4x2xi8>} : () -> tensor<4x2xi8>
  %6 = "dlgraph.cast"(%5) : (tensor<4x2xi8>) -> tensor<4x2xf32>
  %7 = "dlgraph.contract"(%4, %6) {equation = "mk,kn->mn"} : (tensor<2x4xf32>, tensor<4x2xf32>) -> tensor<2x2xf32>
  return %7 : tensor<2x2xf32>
}
