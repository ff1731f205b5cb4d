// RUN: dlcomp-opt %s --use-lookup-tables=target=x86-64-v4 | filecheck %s
// RUN: dlcomp-opt %s --use-lookup-tables=target=x86-64-v3 | filecheck %s --check-prefix=NONE
// RUN: dlcomp-opt %s --use-lookup-tables=target=aarch64 | filecheck %s --check-prefix=NONE

// A lookup takes more than these chains with narrower vectors.
// NONE-NOT: dlgraph.lookup

// CHECK-LABEL: @activation(
// CHECK-NEXT:  "dlgraph.lookup"(%arg0) {table = [0, 0, 1, 2, 3,
func.func @activation(%x: tensor<4x9xi8>) -> tensor<4x9xui8> {
  %real = "dlgraph.cast"(%x) : (tensor<4x9xi8>) -> tensor<4x9xf32>
  %scale0 = "dlgraph.constant"() {value = dense<4.0> : tensor<f32>} : () -> tensor<f32>
  %scale = "dlgraph.broadcast"(%scale0) {shape = [4, 9]} : (tensor<f32>) -> tensor<4x9xf32>
  %small = "dlgraph.div"(%real, %scale) : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  %erf = "dlgraph.erf"(%small) : (tensor<4x9xf32>) -> tensor<4x9xf32>
  %y = "dlgraph.mul"(%erf, %real) : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  %codes = "dlgraph.cast"(%y) : (tensor<4x9xf32>) -> tensor<4x9xui8>
  return %codes : tensor<4x9xui8>
}

// CHECK-LABEL: @through_a_transpose(
// CHECK-NEXT:  %[[CODES:.*]] = "dlgraph.transpose"(%arg0)
// CHECK-NEXT:  "dlgraph.lookup"(%[[CODES]])
func.func @through_a_transpose(%x: tensor<4x9xi8>) -> tensor<9x4xui8> {
  %real = "dlgraph.cast"(%x) : (tensor<4x9xi8>) -> tensor<4x9xf32>
  %turned = "dlgraph.transpose"(%real) {perm = [1, 0]} : (tensor<4x9xf32>) -> tensor<9x4xf32>
  %scale0 = "dlgraph.constant"() {value = dense<4.0> : tensor<f32>} : () -> tensor<f32>
  %scale = "dlgraph.broadcast"(%scale0) {shape = [9, 4]} : (tensor<f32>) -> tensor<9x4xf32>
  %small = "dlgraph.div"(%turned, %scale) : (tensor<9x4xf32>, tensor<9x4xf32>) -> tensor<9x4xf32>
  %erf = "dlgraph.erf"(%small) : (tensor<9x4xf32>) -> tensor<9x4xf32>
  %y = "dlgraph.mul"(%erf, %turned) : (tensor<9x4xf32>, tensor<9x4xf32>) -> tensor<9x4xf32>
  %codes = "dlgraph.cast"(%y) : (tensor<9x4xf32>) -> tensor<9x4xui8>
  return %codes : tensor<9x4xui8>
}

// CHECK-LABEL: @cheap_chain_stays(
// CHECK-NOT:   dlgraph.lookup
// CHECK:       return
func.func @cheap_chain_stays(%x: tensor<4x9xi8>) -> tensor<4x9xui8> {
  %real = "dlgraph.cast"(%x) : (tensor<4x9xi8>) -> tensor<4x9xf32>
  %y = "dlgraph.mul"(%real, %real) : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  %codes = "dlgraph.cast"(%y) : (tensor<4x9xf32>) -> tensor<4x9xui8>
  return %codes : tensor<4x9xui8>
}

// CHECK-LABEL: @two_sources_stay(
// CHECK-NOT:   dlgraph.lookup
// CHECK:       return
func.func @two_sources_stay(%x: tensor<4x9xi8>, %other: tensor<4x9xi8>) -> tensor<4x9xui8> {
  %real = "dlgraph.cast"(%x) : (tensor<4x9xi8>) -> tensor<4x9xf32>
  %scale = "dlgraph.cast"(%other) : (tensor<4x9xi8>) -> tensor<4x9xf32>
  %small = "dlgraph.div"(%real, %scale) : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  %erf = "dlgraph.erf"(%small) : (tensor<4x9xf32>) -> tensor<4x9xf32>
  %y = "dlgraph.mul"(%erf, %real) : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  %codes = "dlgraph.cast"(%y) : (tensor<4x9xf32>) -> tensor<4x9xui8>
  return %codes : tensor<4x9xui8>
}

// CHECK-LABEL: @scale_for_each_row_stays(
// CHECK-NOT:   dlgraph.lookup
// CHECK:       return
func.func @scale_for_each_row_stays(%x: tensor<4x9xi8>) -> tensor<4x9xui8> {
  %real = "dlgraph.cast"(%x) : (tensor<4x9xi8>) -> tensor<4x9xf32>
  %scales = "dlgraph.constant"() {value = dense<[[1.0], [2.0], [3.0], [4.0]]> : tensor<4x1xf32>} : () -> tensor<4x1xf32>
  %scale = "dlgraph.broadcast"(%scales) {shape = [4, 9]} : (tensor<4x1xf32>) -> tensor<4x9xf32>
  %small = "dlgraph.div"(%real, %scale) : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  %erf = "dlgraph.erf"(%small) : (tensor<4x9xf32>) -> tensor<4x9xf32>
  %y = "dlgraph.mul"(%erf, %real) : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  %codes = "dlgraph.cast"(%y) : (tensor<4x9xf32>) -> tensor<4x9xui8>
  return %codes : tensor<4x9xui8>
}
