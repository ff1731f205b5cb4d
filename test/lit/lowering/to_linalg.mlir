// RUN: dlcomp-opt %s --split-input-file --convert-to-dltensor --fuse --convert-to-linalg --verify-diagnostics | filecheck %s

// A reduction is a stage of its own, and the epilogue is the next.
// CHECK-LABEL: func.func private @reduce_exp
// CHECK-SAME:  {dlcomp.role = "in"}, %{{.*}} {dlcomp.role = "out"})
// CHECK:       linalg.fill
// CHECK:       iterator_types = ["parallel", "reduction"]{{.*}}dlcomp.loops = ["i0", "r0"]
// CHECK:       iterator_types = ["parallel"]{{.*}}dlcomp.loops = ["i0"]
// CHECK:       math.exp
func.func @stages(%x: tensor<3x8xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.reduce"(%x) {axes = [1], kind = "sum"} : (tensor<3x8xf32>) -> tensor<3xf32>
  %1 = "dlgraph.exp"(%0) : (tensor<3xf32>) -> tensor<3xf32>
  return %1 : tensor<3xf32>
}

// -----
// CHECK:       arith.maxui
// CHECK-LABEL: @signedness_moves_into_ops_and_ports(
// CHECK-SAME:  tensor<4xi8> {bufferization.writable = false, dlcomp.dtype = ui8}
func.func @signedness_moves_into_ops_and_ports(%x: tensor<4xui8>, %y: tensor<4xui8>) -> tensor<4xui8> {
  %0 = "dlgraph.max"(%x, %y) : (tensor<4xui8>, tensor<4xui8>) -> tensor<4xui8>
  return %0 : tensor<4xui8>
}

// -----
// CHECK-LABEL: func.func private @scatter
// CHECK-SAME:  tensor<8xf32> {dlcomp.role = "inout"})
func.func @update(%x: tensor<8xf32>, %at: tensor<1xi64>, %new: tensor<1xf32>) -> tensor<8xf32> {
  %0 = "dlgraph.scatter"(%x, %at, %new) {kind = "replace"} : (tensor<8xf32>, tensor<1xi64>, tensor<1xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----
// CHECK:       memref.global "private" constant @[[NAME:weight_[0-9a-f_i]+]] : memref<2xi32>{{$}}
// CHECK-LABEL: @constants_stay_outside_the_module(
// CHECK-NEXT:  memref.get_global @[[NAME]]
func.func @constants_stay_outside_the_module() -> tensor<2xi32> {
  %0 = "dlgraph.constant"() {value = dense<[1, 2]> : tensor<2xi32>} : () -> tensor<2xi32>
  return %0 : tensor<2xi32>
}

// -----
// expected-error @below {{an encoding must be the number of a memory space, not "sparse"}}
func.func @other_encodings_are_refused(%x: tensor<4xf32, "sparse">) -> tensor<4xf32, "sparse"> {
  return %x : tensor<4xf32, "sparse">
}

// -----
// CHECK-LABEL: @a_few_readers_share_their_tensor(
// CHECK-NOT:   bufferization.to_buffer
// CHECK:       return
func.func @a_few_readers_share_their_tensor(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = "dlgraph.exp"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "dlgraph.log"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}
