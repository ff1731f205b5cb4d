// RUN: dlcomp-opt %s --load-pass-plugin %S/Inputs/plugin.py --pass-pipeline='builtin.module(inline, func.func(graph-cse, mark{label=f}), symbol-dce, mark{label=m})' \
// RUN:   | filecheck %s
// CHECK:      module attributes {test.marks = "m"}
// CHECK-NEXT: @main{{.*}} attributes {test.marks = "f"}
// CHECK-NEXT: [[X:%.*]] = "dlgraph.exp"
// CHECK-NEXT: return [[X]], [[X]]
// CHECK-NOT:  @same

func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %y = call @same(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %0 = "dlgraph.exp"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "dlgraph.exp"(%y) : (tensor<4xf32>) -> tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}
func.func private @same(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
