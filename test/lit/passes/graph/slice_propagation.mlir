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
