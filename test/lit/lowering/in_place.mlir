// RUN: dlcomp-opt %s --to=memref | filecheck %s

// A cumulative op is a kernel of its own, so its result is in memory whatever fusion decides.

// CHECK:       func.func private @exp_{{.*}}(%arg0: {{.*}} {dlcomp.{{.*}}in_place, dlcomp.role = "in"}, %arg1: {{.*}}role = "out"}
// CHECK-LABEL: @dying_input_is_overwritten(
// CHECK:       call @cumulative_{{.*}}(%arg0, %[[A:.*]]) {
// CHECK-NEXT:  call @exp_{{.*}}(%[[A]], %[[A]])
func.func @dying_input_is_overwritten(%x: tensor<?x20xf32>) -> tensor<?x20xf32> {
  %0 = "dlgraph.cumulative"(%x) {axis = 1, kind = "max"} : (tensor<?x20xf32>) -> tensor<?x20xf32>
  %1 = "dlgraph.exp"(%0) : (tensor<?x20xf32>) -> tensor<?x20xf32>
  return %1 : tensor<?x20xf32>
}

// CHECK-LABEL: @living_input_is_not(
// CHECK:       call @cumulative_{{.*}}(%arg0, %[[A:.*]]) {
// CHECK-NOT:   (%[[A]], %[[A]])
// CHECK:       return
func.func @living_input_is_not(%x: tensor<20xf32>) -> (tensor<20xf32>, tensor<20xf32>) {
  %0 = "dlgraph.cumulative"(%x) {axis = 0, kind = "max"} : (tensor<20xf32>) -> tensor<20xf32>
  %1 = "dlgraph.exp"(%0) : (tensor<20xf32>) -> tensor<20xf32>
  return %0, %1 : tensor<20xf32>, tensor<20xf32>
}

// CHECK-LABEL: @callers_array_is_not(
// CHECK-NEXT:  %[[OUT:.*]] = memref.alloc
// CHECK-NEXT:  call @exp_{{.*}}(%arg0, %[[OUT]])
func.func @callers_array_is_not(%x: tensor<20xf32>) -> tensor<20xf32> {
  %0 = "dlgraph.exp"(%x) : (tensor<20xf32>) -> tensor<20xf32>
  return %0 : tensor<20xf32>
}

// CHECK-LABEL: @residual_of_an_epilogue_is_overwritten(
// CHECK:       call @cumulative_{{.*}}(%arg0, %[[A:.*]]) {
// CHECK:       call @contract_add_{{.*}}%[[A]], {{.*}}%[[A]]) {
func.func @residual_of_an_epilogue_is_overwritten(%x: tensor<90x90xf32>) -> tensor<90x90xf32> {
  %0 = "dlgraph.cumulative"(%x) {axis = 1, kind = "max"} : (tensor<90x90xf32>) -> tensor<90x90xf32>
  %1 = "dlgraph.contract"(%x, %x) {equation = "mk,kn->mn"} : (tensor<90x90xf32>, tensor<90x90xf32>) -> tensor<90x90xf32>
  %2 = "dlgraph.add"(%1, %0) : (tensor<90x90xf32>, tensor<90x90xf32>) -> tensor<90x90xf32>
  return %2 : tensor<90x90xf32>
}

// CHECK-LABEL: @residual_that_is_a_factor_too_is_not(
// CHECK:       %[[OUT:.*]] = memref.alloc() {alignment
// CHECK-NEXT:  call @contract_add_{{.*}}, %[[OUT]])
func.func @residual_that_is_a_factor_too_is_not(%x: tensor<90x90xf32>) -> tensor<90x90xf32> {
  %0 = "dlgraph.cumulative"(%x) {axis = 1, kind = "max"} : (tensor<90x90xf32>) -> tensor<90x90xf32>
  %1 = "dlgraph.contract"(%0, %x) {equation = "mk,kn->mn"} : (tensor<90x90xf32>, tensor<90x90xf32>) -> tensor<90x90xf32>
  %2 = "dlgraph.add"(%1, %0) : (tensor<90x90xf32>, tensor<90x90xf32>) -> tensor<90x90xf32>
  return %2 : tensor<90x90xf32>
}

// CHECK-LABEL: @transposed_input_is_not(
// CHECK:       %[[OUT:.*]] = memref.alloc() {alignment
// CHECK-NEXT:  call @transpose_{{.*}}, %[[OUT]])
func.func @transposed_input_is_not(%x: tensor<90x90xf32>) -> tensor<90x90xf32> {
  %0 = "dlgraph.cumulative"(%x) {axis = 1, kind = "max"} : (tensor<90x90xf32>) -> tensor<90x90xf32>
  %1 = "dlgraph.transpose"(%0) {perm = [1, 0]} : (tensor<90x90xf32>) -> tensor<90x90xf32>
  return %1 : tensor<90x90xf32>
}

// CHECK-LABEL: @rows_are_normalised_in_place(
// CHECK:       call @cumulative_{{.*}}(%arg0, %[[A:.*]]) {
// CHECK-NEXT:  call @softmax_{{.*}}(%[[A]], %[[A]])
// CHECK:       call @cumulative_{{.*}}(%[[A]], %[[B:.*]]) {
// CHECK-NEXT:  call @layer_norm_{{.*}}(%[[B]], %[[B]])
func.func @rows_are_normalised_in_place(%x: tensor<9x70xf32>) -> tensor<9x70xf32> {
  %0 = "dlgraph.cumulative"(%x) {axis = 1, kind = "sum"} : (tensor<9x70xf32>) -> tensor<9x70xf32>
  %1 = "dlgraph.softmax"(%0) {axis = 1} : (tensor<9x70xf32>) -> tensor<9x70xf32>
  %2 = "dlgraph.cumulative"(%1) {axis = 1, kind = "sum"} : (tensor<9x70xf32>) -> tensor<9x70xf32>
  %3 = "dlgraph.layer_norm"(%2) {axis = 1, epsilon = 1.0e-2} : (tensor<9x70xf32>) -> tensor<9x70xf32>
  return %3 : tensor<9x70xf32>
}

// The softmax keeps its powers in the output, before the product reads the input again.
// CHECK-LABEL: @input_that_is_read_after_a_store_is_not(
// CHECK:       %[[OUT:.*]] = memref.alloc() {alignment
// CHECK-NEXT:  call @softmax_mul_{{.*}}, %[[OUT]])
func.func @input_that_is_read_after_a_store_is_not(%x: tensor<9x70xf32>) -> tensor<9x70xf32> {
  %0 = "dlgraph.cumulative"(%x) {axis = 1, kind = "sum"} : (tensor<9x70xf32>) -> tensor<9x70xf32>
  %1 = "dlgraph.softmax"(%0) {axis = 1} : (tensor<9x70xf32>) -> tensor<9x70xf32>
  %2 = "dlgraph.mul"(%1, %0) : (tensor<9x70xf32>, tensor<9x70xf32>) -> tensor<9x70xf32>
  return %2 : tensor<9x70xf32>
}

// CHECK-LABEL: @other_type_of_equal_width_is_overwritten(
// CHECK:       %[[A:.*]] = memref.alloc() {{.*}} memref<20xf32>
// CHECK-NOT:   memref.alloc
// CHECK:       %[[OUT:.*]] = memref.view {{.*}} to memref<20xi32>
// CHECK-NEXT:  call @cast_{{.*}}(%[[A]], %[[OUT]])
func.func @other_type_of_equal_width_is_overwritten(%x: tensor<20xf32>) -> tensor<20xi32> {
  %0 = "dlgraph.cumulative"(%x) {axis = 0, kind = "sum"} : (tensor<20xf32>) -> tensor<20xf32>
  %1 = "dlgraph.cast"(%0) : (tensor<20xf32>) -> tensor<20xi32>
  return %1 : tensor<20xi32>
}
