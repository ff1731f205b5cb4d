// RUN: dlcomp-opt %s --compute-only-what-is-read | filecheck %s

// CHECK-LABEL: @one_row(
// CHECK-NEXT:  "dlgraph.slice"(%arg0)
// CHECK-NEXT:  "dlgraph.contract"{{.*}} -> tensor<1x8xf32>
// CHECK-NEXT:  dlgraph.softmax
// CHECK-NEXT:  return
func.func @one_row(%x: tensor<8x8xf32>) -> (tensor<1x8xf32>) {
  %0 = "dlgraph.contract"(%x, %x) {equation = "mk,kn->mn"} : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  %1 = "dlgraph.softmax"(%0) {axis = 1} : (tensor<8x8xf32>) -> tensor<8x8xf32>
  %2 = "dlgraph.slice"(%1) {starts = [3, 0], steps = [1, 1], shape = [1, 8]} : (tensor<8x8xf32>) -> tensor<1x8xf32>
  return %2 : tensor<1x8xf32>
}

// CHECK-LABEL: @the_product_is_needed_whole(
// CHECK-NEXT:  "dlgraph.contract"(%arg0, %arg0)
// CHECK-NEXT:  dlgraph.softmax
// CHECK-NEXT:  dlgraph.slice
func.func @the_product_is_needed_whole(%x: tensor<8x8xf32>) -> (tensor<1x8xf32>, tensor<8x8xf32>) {
  %0 = "dlgraph.contract"(%x, %x) {equation = "mk,kn->mn"} : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  %1 = "dlgraph.softmax"(%0) {axis = 1} : (tensor<8x8xf32>) -> tensor<8x8xf32>
  %2 = "dlgraph.slice"(%1) {starts = [3, 0], steps = [1, 1], shape = [1, 8]} : (tensor<8x8xf32>) -> tensor<1x8xf32>
  return %2, %0 : tensor<1x8xf32>, tensor<8x8xf32>
}

// CHECK-LABEL: @a_column_needs_its_rows(
// CHECK-NEXT:  "dlgraph.contract"(%arg0, %arg0)
// CHECK-NEXT:  dlgraph.softmax
// CHECK-NEXT:  dlgraph.slice
func.func @a_column_needs_its_rows(%x: tensor<8x8xf32>) -> (tensor<8x1xf32>) {
  %0 = "dlgraph.contract"(%x, %x) {equation = "mk,kn->mn"} : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  %1 = "dlgraph.softmax"(%0) {axis = 1} : (tensor<8x8xf32>) -> tensor<8x8xf32>
  %2 = "dlgraph.slice"(%1) {starts = [0, 3], steps = [1, 1], shape = [8, 1]} : (tensor<8x8xf32>) -> tensor<8x1xf32>
  return %2 : tensor<8x1xf32>
}

// CHECK-LABEL: @below_the_check(
// CHECK:       dlgraph.check
// CHECK:       "dlgraph.slice"(%arg0)
// CHECK-NEXT:  "dlgraph.contract"{{.*}} -> tensor<1x8xf32>
func.func @below_the_check(%x: tensor<?x8xf32>, %w: tensor<8x8xf32>) -> (tensor<1x8xf32>) {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x8xf32>
  %0 = "dlgraph.contract"(%x, %w) {equation = "mk,kn->mn"} : (tensor<?x8xf32>, tensor<8x8xf32>) -> tensor<?x8xf32>
  "dlgraph.check"(%rows) {conditions = ["?"], message = "no rows", values = []} : (index) -> ()
  %1 = "dlgraph.slice"(%0) {starts = [0, 0], steps = [1, 1], shape = [1, 8]} : (tensor<?x8xf32>) -> tensor<1x8xf32>
  return %1 : tensor<1x8xf32>
}

// CHECK-LABEL: @two_near_rows(
// CHECK-NEXT:  "dlgraph.slice"(%arg0) {shape = [2, 8], starts = [0, 0]
// CHECK-NEXT:  "dlgraph.contract"{{.*}} -> tensor<2x8xf32>
func.func @two_near_rows(%x: tensor<8x8xf32>) -> (tensor<1x8xf32>, tensor<1x8xf32>) {
  %0 = "dlgraph.contract"(%x, %x) {equation = "mk,kn->mn"} : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  %1 = "dlgraph.slice"(%0) {starts = [0, 0], steps = [1, 1], shape = [1, 8]} : (tensor<8x8xf32>) -> tensor<1x8xf32>
  %2 = "dlgraph.slice"(%0) {starts = [1, 0], steps = [1, 1], shape = [1, 8]} : (tensor<8x8xf32>) -> tensor<1x8xf32>
  return %1, %2 : tensor<1x8xf32>, tensor<1x8xf32>
}

// CHECK-LABEL: @two_far_rows(
// CHECK-NEXT:  "dlgraph.contract"(%arg0, %arg0)
func.func @two_far_rows(%x: tensor<8x8xf32>) -> (tensor<1x8xf32>, tensor<1x8xf32>) {
  %0 = "dlgraph.contract"(%x, %x) {equation = "mk,kn->mn"} : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  %1 = "dlgraph.slice"(%0) {starts = [0, 0], steps = [1, 1], shape = [1, 8]} : (tensor<8x8xf32>) -> tensor<1x8xf32>
  %2 = "dlgraph.slice"(%0) {starts = [7, 0], steps = [1, 1], shape = [1, 8]} : (tensor<8x8xf32>) -> tensor<1x8xf32>
  return %1, %2 : tensor<1x8xf32>, tensor<1x8xf32>
}

// CHECK-LABEL: @a_receptive_field(
// CHECK:       "dlgraph.slice"(%arg0) {shape = [1, 2, 4], starts = [0, 0, 0]
// CHECK-NEXT:  "dlgraph.conv"{{.*}} -> tensor<1x2x2xf32>
// CHECK-NEXT:  "dlgraph.pad"{{.*}} {high = [0, 0, 0], interior = [0, 0, 0], low = [0, 0, 1]}
// CHECK-NEXT:  "dlgraph.conv"{{.*}} -> tensor<1x2x1xf32>
func.func @a_receptive_field(%x: tensor<1x2x22xf32>, %w: tensor<2x2x3xf32>, %zero: tensor<f32>) -> (tensor<1x2x1xf32>) {
  %0 = "dlgraph.conv"(%x, %w) {strides = [1], dilations = [1], groups = 1} : (tensor<1x2x22xf32>, tensor<2x2x3xf32>) -> tensor<1x2x20xf32>
  %1 = "dlgraph.pad"(%0, %zero) {low = [0, 0, 1], high = [0, 0, 1], interior = [0, 0, 0]} : (tensor<1x2x20xf32>, tensor<f32>) -> tensor<1x2x22xf32>
  %2 = "dlgraph.conv"(%1, %w) {strides = [1], dilations = [1], groups = 1} : (tensor<1x2x22xf32>, tensor<2x2x3xf32>) -> tensor<1x2x20xf32>
  %3 = "dlgraph.slice"(%2) {starts = [0, 0, 0], steps = [1, 1, 1], shape = [1, 2, 1]} : (tensor<1x2x20xf32>) -> tensor<1x2x1xf32>
  return %3 : tensor<1x2x1xf32>
}
