// RUN: dlcomp-opt %s --load-pass-plugin=%S/Inputs/polar.py --decompose-several-results | filecheck %s

// CHECK-LABEL: @two_results
// CHECK:       %[[RADIUS:.*]] = "dlgraph.sqrt"
// CHECK-NEXT:  %[[ANGLE:.*]] = "dlgraph.atan2"
// CHECK-NEXT:  return %[[RADIUS]], %[[ANGLE]]
func.func @two_results(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0:2 = "example.polar"(%x, %x) {is_squared = false} : (tensor<4xf32>, tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)
  return %0#0, %0#1 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @one_result_stays
// CHECK-NEXT:  dlgraph.gelu
func.func @one_result_stays(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.gelu"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
