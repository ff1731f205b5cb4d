// RUN: dlcomp-opt %s --to=memref | filecheck %s

// CHECK-LABEL: func.func @in_place(
// CHECK-SAME:  dlcomp.state
// CHECK-NEXT:  call @neg{{.*}}(%arg0, %arg0)
// CHECK-NEXT:  return{{$}}
func.func @in_place(%s: tensor<4x4xf32> {dlcomp.state = 0}) -> tensor<4x4xf32> {
  %0 = "dlgraph.neg"(%s) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// CHECK-LABEL: func.func @a_transpose_is_copied_back(
// CHECK:       call @transpose{{.*}}(%arg0, %[[NEXT:.*]]) {
// CHECK-NEXT:  memref.copy %[[NEXT]], %arg0
// CHECK-NEXT:  return{{$}}
func.func @a_transpose_is_copied_back(%s: tensor<4x4xf32> {dlcomp.state = 0}) -> tensor<4x4xf32> {
  %0 = "dlgraph.transpose"(%s) {perm = [1, 0]} : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// CHECK-LABEL: func.func @a_plain_input_is_left_alone(
// CHECK-NEXT:  %[[OUT:.*]] = memref.alloc
// CHECK-NEXT:  call @neg{{.*}}(%arg0, %[[OUT]])
// CHECK-NEXT:  return %[[OUT]]
func.func @a_plain_input_is_left_alone(%s: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = "dlgraph.neg"(%s) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}
