// RUN: dlcomp-opt %s --drop-gradient-marks | filecheck %s

// CHECK-LABEL: @marks_go_and_barriers_stay(
// CHECK-NEXT:  %[[KEPT:.*]] = "dlgraph.barrier"(%arg0)
// CHECK-NEXT:  return %[[KEPT]]
func.func @marks_go_and_barriers_stay(%arg0: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "dlgraph.watch"(%arg0) : (tensor<3xf32>) -> tensor<3xf32>
  %1 = "dlgraph.barrier"(%0) : (tensor<3xf32>) -> tensor<3xf32>
  %2 = "dlgraph.stop_gradient"(%1) : (tensor<3xf32>) -> tensor<3xf32>
  return %2 : tensor<3xf32>
}
