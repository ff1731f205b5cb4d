// RUN: dlcomp-opt %s --to=memref | filecheck %s

// CHECK-LABEL: @iter_arg_is_reused(
// CHECK:       memref.copy %arg0, %[[HOME:.*]] :
// CHECK:       scf.for %{{[^=]*}} = %{{[^ ]*}} to %{{[^ ]*}} step %{{[^ ]*}} {
// CHECK-NEXT:    call @tanh_{{.*}}(%[[HOME]], %[[HOME]])
// CHECK-NEXT:  }
// CHECK-NEXT:  return %[[HOME]]
func.func @iter_arg_is_reused(%x: tensor<?x6xf32>, %count: tensor<i64>) -> tensor<?x6xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = "dlgraph.item"(%count) : (tensor<i64>) -> index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> tensor<?x6xf32> {
    %1 = "dlgraph.tanh"(%a) : (tensor<?x6xf32>) -> tensor<?x6xf32>
    scf.yield %1 : tensor<?x6xf32>
  }
  return %0 : tensor<?x6xf32>
}

// CHECK-LABEL: @fresh_tensor_is_copied_back(
// CHECK:       memref.copy %arg0, %[[HOME:.*]] :
// CHECK:       scf.for
// CHECK-NOT:     memref.alloc
// CHECK:         call @transpose_{{.*}}(%[[HOME]], %[[FRESH:.*]]) {
// CHECK-NEXT:    memref.copy %[[FRESH]], %[[HOME]]
// CHECK-NEXT:  }
func.func @fresh_tensor_is_copied_back(%x: tensor<6x6xf32>, %count: tensor<i64>) -> tensor<6x6xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = "dlgraph.item"(%count) : (tensor<i64>) -> index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> tensor<6x6xf32> {
    %1 = "dlgraph.transpose"(%a) {perm = [1, 0]} : (tensor<6x6xf32>) -> tensor<6x6xf32>
    scf.yield %1 : tensor<6x6xf32>
  }
  return %0 : tensor<6x6xf32>
}

// CHECK-LABEL: @fresh_tensor_goes_straight_home_if_that_is_free(
// CHECK:       memref.copy %arg0, %[[HOME:.*]] :
// CHECK:       scf.for
// CHECK-NOT:     memref.alloc
// CHECK:         call @cumulative_{{.*}}(%[[HOME]], %[[HALF:.*]]) {
// CHECK-NEXT:    call @cumulative_{{.*}}(%[[HALF]], %[[HOME]])
// CHECK-NEXT:  }
func.func @fresh_tensor_goes_straight_home_if_that_is_free(%x: tensor<?x6xf32>, %count: tensor<i64>) -> tensor<?x6xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = "dlgraph.item"(%count) : (tensor<i64>) -> index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> tensor<?x6xf32> {
    %1 = "dlgraph.cumulative"(%a) {axis = 0, kind = "sum"} : (tensor<?x6xf32>) -> tensor<?x6xf32>
    %2 = "dlgraph.cumulative"(%1) {axis = 1, kind = "max"} : (tensor<?x6xf32>) -> tensor<?x6xf32>
    scf.yield %2 : tensor<?x6xf32>
  }
  return %0 : tensor<?x6xf32>
}

// The next iteration updates one of the two, and must find the other as it was.
// CHECK-LABEL: @one_tensor_is_yielded_twice(
// CHECK:       scf.for
// CHECK-NOT:     memref.alloc
// CHECK:         memref.copy
// CHECK-NEXT:  }
func.func @one_tensor_is_yielded_twice(%x: tensor<6xf32>, %at: tensor<1xi64>, %new: tensor<1xf32>, %count: tensor<i64>) -> tensor<6xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = "dlgraph.item"(%count) : (tensor<i64>) -> index
  %0:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %x) -> (tensor<6xf32>, tensor<6xf32>) {
    %1 = "dlgraph.scatter"(%a, %at, %new) {kind = "sum"} : (tensor<6xf32>, tensor<1xi64>, tensor<1xf32>) -> tensor<6xf32>
    %2 = "dlgraph.add"(%1, %b) : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xf32>
    scf.yield %2, %2 : tensor<6xf32>, tensor<6xf32>
  }
  return %0#1 : tensor<6xf32>
}

// CHECK-LABEL: @swap_goes_through_a_third_buffer(
// CHECK:       scf.for
// CHECK-NOT:     memref.alloc
// CHECK:         memref.copy %[[A:.*]], %[[THIRD:.*]] :
// CHECK-NEXT:    memref.copy %[[B:.*]], %[[A]] :
// CHECK-NEXT:    memref.copy %[[THIRD]], %[[B]] :
// CHECK-NEXT:  }
func.func @swap_goes_through_a_third_buffer(%x: tensor<6xf32>, %y: tensor<6xf32>, %count: tensor<i64>) -> (tensor<6xf32>, tensor<6xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = "dlgraph.item"(%count) : (tensor<i64>) -> index
  %0:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %y) -> (tensor<6xf32>, tensor<6xf32>) {
    scf.yield %b, %a : tensor<6xf32>, tensor<6xf32>
  }
  return %0#0, %0#1 : tensor<6xf32>, tensor<6xf32>
}

// CHECK-LABEL: @test_of_a_while_loop_may_compute(
// CHECK:       scf.while (%{{[^,]*}}) : (index) -> index {
// CHECK-NOT:     memref.alloc
// CHECK:       return
func.func @test_of_a_while_loop_may_compute(%x: tensor<?x6xf32>, %count: tensor<i64>) -> tensor<?x6xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = "dlgraph.item"(%count) : (tensor<i64>) -> index
  %0:2 = scf.while (%i = %c0, %a = %x) : (index, tensor<?x6xf32>) -> (tensor<?x6xf32>, index) {
    %1 = "dlgraph.cumulative"(%a) {axis = 1, kind = "sum"} : (tensor<?x6xf32>) -> tensor<?x6xf32>
    %go = arith.cmpi slt, %i, %n : index
    scf.condition(%go) %1, %i : tensor<?x6xf32>, index
  } do {
  ^bb0(%b: tensor<?x6xf32>, %i: index):
    %next = arith.addi %i, %c1 : index
    scf.yield %next, %b : index, tensor<?x6xf32>
  }
  return %0#0 : tensor<?x6xf32>
}

// CHECK-LABEL: @size_from_data_is_allocated_before_the_loop(
// CHECK:       memref.alloc(%{{.*}}) : memref<?xi8>
// CHECK-NEXT:  scf.for
// CHECK-NOT:     memref.alloc
// CHECK:       return
func.func @size_from_data_is_allocated_before_the_loop(%x: tensor<6xf32>, %count: tensor<i64>) -> tensor<6xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = "dlgraph.item"(%count) : (tensor<i64>) -> index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> tensor<6xf32> {
    %1 = "dlgraph.broadcast"(%a, %n) {shape = ["?", 6]} : (tensor<6xf32>, index) -> tensor<?x6xf32>
    %2 = "dlgraph.cumulative"(%1) {axis = 0, kind = "sum"} : (tensor<?x6xf32>) -> tensor<?x6xf32>
    %3 = "dlgraph.reduce"(%2) {axes = [0], kind = "sum"} : (tensor<?x6xf32>) -> tensor<6xf32>
    scf.yield %3 : tensor<6xf32>
  }
  return %0 : tensor<6xf32>
}

// CHECK-LABEL: @growing_value_is_still_carried(
// CHECK:       scf.for {{.*}} iter_args
// CHECK:         %[[LONGER:.*]] = memref.alloc
// CHECK-NOT:     memref.alloc
// CHECK:         scf.yield %[[LONGER]]
func.func @growing_value_is_still_carried(%x: tensor<?xf32>, %count: tensor<i64>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = "dlgraph.item"(%count) : (tensor<i64>) -> index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> tensor<?xf32> {
    %1 = tensor.concat dim(0) %a, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    scf.yield %1 : tensor<?xf32>
  }
  return %0 : tensor<?xf32>
}
