// The function's type, the block's argument and the op that binds it change together.
// RUN: dlcomp-opt %s --load-pass-plugin %S/Inputs/plugin.py --take-doubles | filecheck %s

// CHECK-LABEL: @main(
// CHECK-SAME:  %arg0: tensor<3xf64>) -> (tensor<3xf32>, tensor<3xf32>)
// CHECK-NEXT:  %[[X:.*]] = "dlgraph.cast"(%arg0)
// CHECK-NEXT:  "dlgraph.mul"(%[[X]], %[[X]])
// CHECK-NEXT:  return %{{.*}}, %[[X]]
func.func @main(%arg0: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %0 = "dlgraph.mul"(%arg0, %arg0) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %0, %arg0 : tensor<3xf32>, tensor<3xf32>
}
