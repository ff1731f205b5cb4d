// RUN: dlcomp-opt %s --convert-to-dltensor --recognise-attention | filecheck %s

// CHECK-LABEL: @plain(
// CHECK:       %[[SCORES:.*]] = "dltensor.stash"
// CHECK:       "dltensor.softmax"(%[[SCORES]],
// CHECK:       %[[SHARES:.*]] = "dltensor.stash"
// CHECK:       "dltensor.contract"(%[[SHARES]], %arg2,
func.func @plain(%arg0: tensor<2x9x8xf32>, %arg1: tensor<2x11x8xf32>, %arg2: tensor<2x11x8xf32>) -> tensor<2x9x8xf32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "hqd,hkd->hqk"} : (tensor<2x9x8xf32>, tensor<2x11x8xf32>) -> tensor<2x9x11xf32>
  %1 = "dlgraph.softmax"(%0) {axis = 2} : (tensor<2x9x11xf32>) -> tensor<2x9x11xf32>
  %2 = "dlgraph.contract"(%1, %arg2) {equation = "hqk,hkd->hqd"} : (tensor<2x9x11xf32>, tensor<2x11x8xf32>) -> tensor<2x9x8xf32>
  return %2 : tensor<2x9x8xf32>
}

// CHECK-LABEL: @scaled_and_masked(
// CHECK:       %[[SCORES:.*]] = "dltensor.stash"
// CHECK:       "dltensor.softmax"(%[[SCORES]],
// CHECK:       %[[SHARES:.*]] = "dltensor.stash"
// CHECK:       "dltensor.contract"(%[[SHARES]], %arg2,
func.func @scaled_and_masked(%arg0: tensor<2x9x8xf32>, %arg1: tensor<2x11x8xf32>, %arg2: tensor<2x11x8xf32>, %arg3: tensor<9x11xf32>) -> tensor<2x9x8xf32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "hqd,hkd->hqk"} : (tensor<2x9x8xf32>, tensor<2x11x8xf32>) -> tensor<2x9x11xf32>
  %1 = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.broadcast"(%1) {shape = [2, 9, 11]} : (tensor<f32>) -> tensor<2x9x11xf32>
  %3 = "dlgraph.mul"(%0, %2) : (tensor<2x9x11xf32>, tensor<2x9x11xf32>) -> tensor<2x9x11xf32>
  %4 = "dlgraph.broadcast"(%arg3) {shape = [2, 9, 11]} : (tensor<9x11xf32>) -> tensor<2x9x11xf32>
  %5 = "dlgraph.add"(%3, %4) : (tensor<2x9x11xf32>, tensor<2x9x11xf32>) -> tensor<2x9x11xf32>
  %6 = "dlgraph.softmax"(%5) {axis = 2} : (tensor<2x9x11xf32>) -> tensor<2x9x11xf32>
  %7 = "dlgraph.contract"(%6, %arg2) {equation = "hqk,hkd->hqd"} : (tensor<2x9x11xf32>, tensor<2x11x8xf32>) -> tensor<2x9x8xf32>
  return %7 : tensor<2x9x8xf32>
}

// CHECK-LABEL: @dynamic_lengths(
// CHECK:       %[[SCORES:.*]] = "dltensor.stash"
// CHECK:       "dltensor.softmax"(%[[SCORES]],
// CHECK:       %[[SHARES:.*]] = "dltensor.stash"
// CHECK:       "dltensor.contract"(%[[SHARES]], %arg2,
func.func @dynamic_lengths(%arg0: tensor<2x?x8xf32> {dlcomp.axes = ["", "q", ""]}, %arg1: tensor<2x?x8xf32> {dlcomp.axes = ["", "k", ""]}, %arg2: tensor<2x?x8xf32> {dlcomp.axes = ["", "k", ""]}) -> tensor<2x?x8xf32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "hqd,hkd->hqk"} : (tensor<2x?x8xf32>, tensor<2x?x8xf32>) -> tensor<2x?x?xf32>
  %1 = "dlgraph.softmax"(%0) {axis = 2} : (tensor<2x?x?xf32>) -> tensor<2x?x?xf32>
  %2 = "dlgraph.contract"(%1, %arg2) {equation = "hqk,hkd->hqd"} : (tensor<2x?x?xf32>, tensor<2x?x8xf32>) -> tensor<2x?x8xf32>
  return %2 : tensor<2x?x8xf32>
}

// CHECK-LABEL: @softmax_of_columns_stays(
// CHECK-NOT:   dltensor.stash
// CHECK:       return
func.func @softmax_of_columns_stays(%arg0: tensor<2x9x8xf32>, %arg1: tensor<2x11x8xf32>, %arg2: tensor<2x11x8xf32>) -> tensor<2x9x8xf32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "hqd,hkd->hqk"} : (tensor<2x9x8xf32>, tensor<2x11x8xf32>) -> tensor<2x9x11xf32>
  %1 = "dlgraph.softmax"(%0) {axis = 1} : (tensor<2x9x11xf32>) -> tensor<2x9x11xf32>
  %2 = "dlgraph.contract"(%1, %arg2) {equation = "hqk,hkd->hqd"} : (tensor<2x9x11xf32>, tensor<2x11x8xf32>) -> tensor<2x9x8xf32>
  return %2 : tensor<2x9x8xf32>
}

// CHECK-LABEL: @layers_with_weights_stay(
// CHECK-NOT:   dltensor.stash
// CHECK:       return
func.func @layers_with_weights_stay(%arg0: tensor<9x8xf32>) -> tensor<9x8xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<8x11xf32>} : () -> tensor<8x11xf32>
  %1 = "dlgraph.contract"(%arg0, %0) {equation = "mk,kn->mn"} : (tensor<9x8xf32>, tensor<8x11xf32>) -> tensor<9x11xf32>
  %2 = "dlgraph.softmax"(%1) {axis = 1} : (tensor<9x11xf32>) -> tensor<9x11xf32>
  %3 = "dlgraph.constant"() {value = dense<0.5> : tensor<11x8xf32>} : () -> tensor<11x8xf32>
  %4 = "dlgraph.contract"(%2, %3) {equation = "mk,kn->mn"} : (tensor<9x11xf32>, tensor<11x8xf32>) -> tensor<9x8xf32>
  return %4 : tensor<9x8xf32>
}

// CHECK-LABEL: @one_row_stays(
// CHECK-NOT:   dltensor.stash
// CHECK:       return
func.func @one_row_stays(%arg0: tensor<1x1x8xf32>, %arg1: tensor<1x11x8xf32>, %arg2: tensor<1x11x8xf32>) -> tensor<1x1x8xf32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "hqd,hkd->hqk"} : (tensor<1x1x8xf32>, tensor<1x11x8xf32>) -> tensor<1x1x11xf32>
  %1 = "dlgraph.softmax"(%0) {axis = 2} : (tensor<1x1x11xf32>) -> tensor<1x1x11xf32>
  %2 = "dlgraph.contract"(%1, %arg2) {equation = "hqk,hkd->hqd"} : (tensor<1x1x11xf32>, tensor<1x11x8xf32>) -> tensor<1x1x8xf32>
  return %2 : tensor<1x1x8xf32>
}

// CHECK-LABEL: @probabilities_that_are_stored_anyway(
// CHECK:       dltensor.softmax
// CHECK-NOT:   dltensor.stash
// CHECK:       return
func.func @probabilities_that_are_stored_anyway(%arg0: tensor<2x9x11xf32>, %arg1: tensor<2x11x8xf32>) -> (tensor<2x9x8xf32>, tensor<2x9x11xf32>) {
  %0 = "dlgraph.softmax"(%arg0) {axis = 2} : (tensor<2x9x11xf32>) -> tensor<2x9x11xf32>
  %1 = "dlgraph.contract"(%0, %arg1) {equation = "hqk,hkd->hqd"} : (tensor<2x9x11xf32>, tensor<2x11x8xf32>) -> tensor<2x9x8xf32>
  return %1, %0 : tensor<2x9x8xf32>, tensor<2x9x11xf32>
}
