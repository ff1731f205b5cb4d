// The example plugin's pass runs where it asked to, and its op is fused and lowered.
// DEFINE: %{example} = %S/../../../examples/softcap
// RUN: dlcomp-opt %s --load-pass-plugin %{example}/dlcomp_softcap --to=dltensor | filecheck %s

// CHECK:      func.func private @softcap_neg_
// CHECK:      "example.softcap_into"(%arg0, %{{.*}}) {cap = 2.000000e+00 : f64}
// CHECK:      func.func private @div_tanh_mul_
// CHECK:      func.func @main
func.func @main(%x: tensor<f32>, %y: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %two = "dlgraph.constant"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %0 = "dlgraph.div"(%x, %two) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %1 = "dlgraph.tanh"(%0) : (tensor<f32>) -> tensor<f32>
  %2 = "dlgraph.mul"(%two, %1) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %3 = "dlgraph.neg"(%2) : (tensor<f32>) -> tensor<f32>

  %three = "dlgraph.constant"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
  %4 = "dlgraph.div"(%y, %three) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %5 = "dlgraph.tanh"(%4) : (tensor<f32>) -> tensor<f32>
  %6 = "dlgraph.mul"(%5, %two) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %3, %6 : tensor<f32>, tensor<f32>
}
