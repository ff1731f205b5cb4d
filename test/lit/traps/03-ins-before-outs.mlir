// RUN: dlcomp-opt %s --split-input-file --verify-diagnostics

func.func @in_order(%x: tensor<3xf32>) {
  %out = "dltensor.empty"() {shape = [3]} : () -> tensor<3xf32>
  %0 = "dltensor.neg"(%x, %out) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----
func.func @destination_first(%x: tensor<3xf32>) {
  %out = "dltensor.empty"() {shape = [3]} : () -> tensor<3xf32>
  // expected-error @+1 {{input 0 is undefined; the destination must come after the inputs}}
  %0 = "dltensor.neg"(%out, %x) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----
func.func @destination_missing(%x: tensor<3xf32>) {
  // expected-error @+1 {{operands}}
  %0 = "dltensor.neg"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  return
}
