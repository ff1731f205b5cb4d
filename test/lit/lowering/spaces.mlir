// RUN: dlcomp-opt %s --to=memref -o %t.mlir && filecheck %s < %t.mlir
// RUN: dlcomp-opt %t.mlir --merge-memory-spaces | filecheck %s --check-prefix=MERGED

// MERGED-NOT: , {{[0-9]}}>

// CHECK-LABEL: @cast_is_a_copy_between_spaces(
// CHECK:       %[[NEAR:.*]] = memref.alloc(%{{.*}}) {{.*}}memref<?x4xf32, 1>
// CHECK-NEXT:  memref.copy %arg0, %[[NEAR]] : memref<?x4xf32> to memref<?x4xf32, 1>
// CHECK-NEXT:  return %[[NEAR]]
func.func @cast_is_a_copy_between_spaces(%x: tensor<?x4xf32>) -> tensor<?x4xf32, 1> {
  %0 = "dlgraph.to_space"(%x) {space = 1} : (tensor<?x4xf32>) -> tensor<?x4xf32, 1>
  return %0 : tensor<?x4xf32, 1>
}

// CHECK-LABEL: @cast_within_a_space_is_nothing(
// CHECK-NEXT:  return %arg0 : memref<4xf32, 2>
func.func @cast_within_a_space_is_nothing(%x: tensor<4xf32, 2>) -> tensor<4xf32, 2> {
  %0 = "dlgraph.to_space"(%x) {space = 2} : (tensor<4xf32, 2>) -> tensor<4xf32, 2>
  return %0 : tensor<4xf32, 2>
}

// CHECK-LABEL: @each_space_is_planned_apart(
// CHECK-DAG:   memref.alloc() {dlcomp.workspace} : memref<64xi8>
// CHECK-DAG:   memref.alloc() : memref<64xi8, 1>
// CHECK:       call @exp_{{.*}} : (memref<4xf32>, memref<4xf32>)
// CHECK:       memref.copy {{.*}} : memref<4xf32> to memref<4xf32, 1>
// CHECK:       call @log_{{.*}} : (memref<4xf32, 1>, memref<4xf32>)
func.func @each_space_is_planned_apart(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.exp"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "dlgraph.to_space"(%0) {space = 1} : (tensor<4xf32>) -> tensor<4xf32, 1>
  %2 = "dlgraph.log"(%1) : (tensor<4xf32, 1>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @encoding_of_any_result_chooses_its_space(
// CHECK:       return %{{.*}}, %{{.*}} : memref<2xi8, 3>, memref<2xi8, 1>
func.func @encoding_of_any_result_chooses_its_space(%x: tensor<2xui8>) -> (tensor<2xui8, 3>, tensor<2xui8, 1>) {
  %0 = "dlgraph.constant"() {value = dense<[1, 2]> : tensor<2xui8>} : () -> tensor<2xui8, 3>
  %1 = "dlgraph.add"(%x, %0) : (tensor<2xui8>, tensor<2xui8, 3>) -> tensor<2xui8, 1>
  return %0, %1 : tensor<2xui8, 3>, tensor<2xui8, 1>
}
