// RUN: dlcomp-opt %s --use-blas | filecheck %s

// CHECK-LABEL: @leading_axes_become_rows(
// CHECK:       "dlgraph.gemm"{{.*}}transpose_lhs = 0{{.*}}transpose_rhs = 0{{.*}}(tensor<1x6x4xf32>, tensor<1x4x5xf32>)
func.func @leading_axes_become_rows(%a: tensor<2x3x4xf32>, %b: tensor<4x5xf32>) -> tensor<2x3x5xf32> {
  %0 = "dlgraph.contract"(%a, %b) {equation = "bmk,kn->bmn"} : (tensor<2x3x4xf32>, tensor<4x5xf32>) -> tensor<2x3x5xf32>
  return %0 : tensor<2x3x5xf32>
}

// CHECK-LABEL: @transposed_factors_are_not_moved(
// CHECK-NEXT:  "dlgraph.gemm"(%arg0, %arg1) {transpose_lhs = 1{{.*}}transpose_rhs = 1
func.func @transposed_factors_are_not_moved(%a: tensor<2x4x?xf64>, %b: tensor<2x5x4xf64>) -> tensor<2x?x5xf64> {
  %0 = "dlgraph.contract"(%a, %b) {equation = "bkm,bnk->bmn"} : (tensor<2x4x?xf64>, tensor<2x5x4xf64>) -> tensor<2x?x5xf64>
  return %0 : tensor<2x?x5xf64>
}

// CHECK-LABEL: @a_transposed_result_swaps_the_factors(
// CHECK-NEXT:  "dlgraph.gemm"(%arg1, %arg0)
// CHECK-NEXT:  return
func.func @a_transposed_result_swaps_the_factors(%a: tensor<2x3x4xf32>, %b: tensor<2x4x5xf32>) -> tensor<2x5x3xf32> {
  %0 = "dlgraph.contract"(%a, %b) {equation = "bmk,bkn->bnm"} : (tensor<2x3x4xf32>, tensor<2x4x5xf32>) -> tensor<2x5x3xf32>
  return %0 : tensor<2x5x3xf32>
}

// CHECK-LABEL: @integers(
// CHECK-NOT:   gemm
// CHECK:       dlgraph.contract
func.func @integers(%a: tensor<3x4xi32>, %b: tensor<4x5xi32>) -> tensor<3x5xi32> {
  %0 = "dlgraph.contract"(%a, %b) {equation = "mk,kn->mn"} : (tensor<3x4xi32>, tensor<4x5xi32>) -> tensor<3x5xi32>
  return %0 : tensor<3x5xi32>
}

// CHECK-LABEL: @an_outer_product(
// CHECK-NOT:   gemm
// CHECK:       dlgraph.contract
func.func @an_outer_product(%a: tensor<3xf32>, %b: tensor<5xf32>) -> tensor<3x5xf32> {
  %0 = "dlgraph.contract"(%a, %b) {equation = "m,n->mn"} : (tensor<3xf32>, tensor<5xf32>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}

// CHECK-LABEL: @a_diagonal(
// CHECK-NOT:   gemm
// CHECK:       dlgraph.contract
func.func @a_diagonal(%a: tensor<4x4xf32>, %b: tensor<4x5xf32>) -> tensor<5xf32> {
  %0 = "dlgraph.contract"(%a, %b) {equation = "kk,kn->n"} : (tensor<4x4xf32>, tensor<4x5xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: @an_empty_sum(
// CHECK-NOT:   gemm
// CHECK:       dlgraph.contract
func.func @an_empty_sum(%a: tensor<3x0xf32>, %b: tensor<0x5xf32>) -> tensor<3x5xf32> {
  %0 = "dlgraph.contract"(%a, %b) {equation = "mk,kn->mn"} : (tensor<3x0xf32>, tensor<0x5xf32>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}

// CHECK-LABEL: @more_rows_than_an_int_holds(
// CHECK-NOT:   gemm
// CHECK:       dlgraph.contract
func.func @more_rows_than_an_int_holds(%a: tensor<65536x32768x2xf32>, %b: tensor<2x2xf32>) -> tensor<65536x32768x2xf32> {
  %0 = "dlgraph.contract"(%a, %b) {equation = "bmk,kn->bmn"} : (tensor<65536x32768x2xf32>, tensor<2x2xf32>) -> tensor<65536x32768x2xf32>
  return %0 : tensor<65536x32768x2xf32>
}
