// RUN: dlcomp-opt %s --gather-known-scatters | filecheck %s

// CHECK-LABEL: @each_row_gathers_from_the_factors(
// CHECK-NOT:   dlgraph.scatter
// CHECK:       dense<{{\[}}[1, 3], [0, 2]]>
// CHECK-COUNT-2: dlgraph.gather
// CHECK:       "dlgraph.mul"{{.*}} -> tensor<3x2x2xf32>
// CHECK-NOT:   dlgraph.select
// CHECK:       "dlgraph.reduce"{{.*}}axes = [2]
func.func @each_row_gathers_from_the_factors(%x: tensor<2x3xf32>, %g: tensor<3x4xf32>, %share: tensor<3x4xf32>) -> tensor<2x3xf32> {
  %at = "dlgraph.constant"() {value = dense<[1, 0, 1, 0]> : tensor<4xi64>} : () -> tensor<4xi64>
  %terms = "dlgraph.mul"(%g, %share) : (tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<3x4xf32>
  %rows = "dlgraph.transpose"(%terms) {perm = [1, 0]} : (tensor<3x4xf32>) -> tensor<4x3xf32>
  %y = "dlgraph.scatter"(%x, %at, %rows) {kind = "sum"} : (tensor<2x3xf32>, tensor<4xi64>, tensor<4x3xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

// CHECK-LABEL: @uneven_rows_and_indices_outside(
// CHECK-NOT:   dlgraph.scatter
// CHECK:       dlgraph.select
func.func @uneven_rows_and_indices_outside(%x: tensor<3x2xf32>, %g: tensor<6x2xf32>) -> tensor<3x2xf32> {
  %at = "dlgraph.constant"() {value = dense<[2, 7, 0, 2, -1, 2]> : tensor<6xi64>} : () -> tensor<6xi64>
  %y = "dlgraph.scatter"(%x, %at, %g) {kind = "sum"} : (tensor<3x2xf32>, tensor<6xi64>, tensor<6x2xf32>) -> tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}

// CHECK-LABEL: @one_row_has_them_all(
// CHECK:       dlgraph.scatter
func.func @one_row_has_them_all(%x: tensor<4xf32>, %g: tensor<5xf32>) -> tensor<4xf32> {
  %at = "dlgraph.constant"() {value = dense<1> : tensor<5xi64>} : () -> tensor<5xi64>
  %y = "dlgraph.scatter"(%x, %at, %g) {kind = "sum"} : (tensor<4xf32>, tensor<5xi64>, tensor<5xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @replacing(
// CHECK:       dlgraph.scatter
func.func @replacing(%x: tensor<2xf32>, %g: tensor<2xf32>) -> tensor<2xf32> {
  %at = "dlgraph.constant"() {value = dense<[1, 0]> : tensor<2xi64>} : () -> tensor<2xi64>
  %y = "dlgraph.scatter"(%x, %at, %g) {kind = "replace"} : (tensor<2xf32>, tensor<2xi64>, tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
