// RUN: dlcomp-opt %s --load-pass-plugin %S/Inputs/plugin.py --verify-diagnostics

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{it is elementwise, so its operands must have the result's axes}}
  %0 = "trap.falsely_elementwise"(%x) : (tensor<2x3xf32>) -> tensor<2xf32>
  return
}
