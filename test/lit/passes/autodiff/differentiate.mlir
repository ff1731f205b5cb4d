// RUN: dlcomp-opt %s --split-input-file --verify-diagnostics --differentiate | filecheck %s

// CHECK-LABEL: @product(
// CHECK-DAG:   %[[LEFT:.*]] = "dlgraph.contract"(%{{.*}}, %arg1) {equation = "mn,kn->mk"}
// CHECK-DAG:   %[[RIGHT:.*]] = "dlgraph.contract"(%{{.*}}, %arg0) {equation = "mn,mk->kn"}
// CHECK:       return %[[LEFT]], %[[RIGHT]]
func.func @product(%arg0: tensor<2x3xf32>, %arg1: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %0 = "dlgraph.contract"(%arg0, %arg1) {equation = "mk,kn->mn"} : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// -----

// CHECK-LABEL: @normalised_data_needs_one_product(
// CHECK-NOT:   "mn,kn->mk"
// CHECK:       "mn,mk->kn"
// CHECK-NOT:   "mn,kn->mk"
// CHECK:       return
func.func @normalised_data_needs_one_product(%arg0: tensor<2x3xf32>, %arg1: tensor<3xf32>, %arg2: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %data = "dlgraph.stop_gradient"(%arg0) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %0 = "dlgraph.layer_norm"(%data) {axis = 1, epsilon = 1.0e-5} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = "dlgraph.broadcast"(%arg1) {shape = [2, 3]} : (tensor<3xf32>) -> tensor<2x3xf32>
  %2 = "dlgraph.mul"(%0, %1) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %3 = "dlgraph.contract"(%2, %arg2) {equation = "mk,kn->mn"} : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  return %3 : tensor<2x4xf32>
}

// -----

// CHECK-LABEL: @raw_data_needs_both(
// CHECK:       "mn,kn->mk"
func.func @raw_data_needs_both(%arg0: tensor<2x3xf32>, %arg1: tensor<3xf32>, %arg2: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %0 = "dlgraph.stop_gradient"(%arg0) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = "dlgraph.broadcast"(%arg1) {shape = [2, 3]} : (tensor<3xf32>) -> tensor<2x3xf32>
  %2 = "dlgraph.mul"(%0, %1) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %3 = "dlgraph.contract"(%2, %arg2) {equation = "mk,kn->mn"} : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  return %3 : tensor<2x4xf32>
}

// -----

// CHECK-LABEL: @scaled_activations_need_both(
// CHECK:       "mn,kn->mk"
func.func @scaled_activations_need_both(%arg0: tensor<2x3xf32>, %arg1: tensor<3xf32>, %arg2: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %0 = "dlgraph.tanh"(%arg0) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = "dlgraph.broadcast"(%arg1) {shape = [2, 3]} : (tensor<3xf32>) -> tensor<2x3xf32>
  %2 = "dlgraph.mul"(%0, %1) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %3 = "dlgraph.contract"(%2, %arg2) {equation = "mk,kn->mn"} : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  return %3 : tensor<2x4xf32>
}

// -----

// CHECK-LABEL: @neither_integers_nor_what_is_stopped(
// CHECK-SAME:  -> (tensor<3xf32> {
// CHECK-NOT:   dlgraph.cos
// CHECK:       return
func.func @neither_integers_nor_what_is_stopped(%arg0: tensor<3xf32>, %arg1: tensor<3xi64>) -> tensor<3xf32> {
  %0 = "dlgraph.sin"(%arg0) : (tensor<3xf32>) -> tensor<3xf32>
  %1 = "dlgraph.stop_gradient"(%0) : (tensor<3xf32>) -> tensor<3xf32>
  %2 = "dlgraph.mul"(%1, %arg0) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %2 : tensor<3xf32>
}

// -----

func.func @only_through_a_step(%arg0: tensor<3xf32>) -> tensor<3xf32> {
  // expected-error @below {{cannot differentiate through dlgraph.floor: it is a step function}}
  %0 = "dlgraph.floor"(%arg0) : (tensor<3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
