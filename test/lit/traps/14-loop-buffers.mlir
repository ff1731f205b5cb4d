// Each loop ends up carrying nothing, and allocating nothing.
// RUN: dlcomp-opt %s --to=memref | filecheck %s

// CHECK-LABEL: @fresh_tensor(
// CHECK:       scf.for %{{[^=]*}} = %{{[^ ]*}} to %{{[^ ]*}} step %{{[^ ]*}} {
// CHECK-NOT:     memref.alloc
// CHECK:         memref.copy
// CHECK-NEXT:  }
func.func @fresh_tensor(%x: tensor<6x6xf32>, %count: tensor<i64>) -> tensor<6x6xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = "dlgraph.item"(%count) : (tensor<i64>) -> index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> tensor<6x6xf32> {
    %1 = "dlgraph.transpose"(%a) {perm = [1, 0]} : (tensor<6x6xf32>) -> tensor<6x6xf32>
    scf.yield %1 : tensor<6x6xf32>
  }
  return %0 : tensor<6x6xf32>
}

// CHECK-LABEL: @iter_arg_is_input_and_destination(
// CHECK:       scf.for %{{[^=]*}} = %{{[^ ]*}} to %{{[^ ]*}} step %{{[^ ]*}} {
// CHECK-NOT:     memref.alloc
// CHECK:         memref.copy
// CHECK-NEXT:  }
func.func @iter_arg_is_input_and_destination(%x: tensor<6x6xf32>, %count: tensor<i64>) -> tensor<6x6xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = "dlgraph.item"(%count) : (tensor<i64>) -> index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> tensor<6x6xf32> {
    %1 = "dltensor.contract"(%a, %a, %a) {equation = "mk,kn->mn"} : (tensor<6x6xf32>, tensor<6x6xf32>, tensor<6x6xf32>) -> tensor<6x6xf32>
    scf.yield %1 : tensor<6x6xf32>
  }
  return %0 : tensor<6x6xf32>
}
