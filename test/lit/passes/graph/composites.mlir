// RUN: dlcomp-opt %s --recognise-composites | filecheck %s

// CHECK-LABEL: @layer_norm(
// CHECK-NEXT:  "dlgraph.layer_norm"(%arg0) {axis = 1
// CHECK-NEXT:  return
func.func @layer_norm(%arg0: tensor<?x4xf32> {dlcomp.axes = ["n", ""]}) -> tensor<?x4xf32> {
  %0 = "dlgraph.reduce"(%arg0) {axes = [1], kind = "sum"} : (tensor<?x4xf32>) -> tensor<?xf32>
  %1 = "dlgraph.constant"() {value = dense<4.0> : tensor<f32>} : () -> tensor<f32>
  %c0 = arith.constant 0 : index
  %dim = tensor.dim %arg0, %c0 : tensor<?x4xf32>
  %2 = "dlgraph.broadcast"(%1, %dim) {shape = ["?"]} : (tensor<f32>, index) -> tensor<?xf32>
  %3 = "dlgraph.div"(%0, %2) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %4 = "dlgraph.reshape"(%3, %dim) {shape = ["?", 1]} : (tensor<?xf32>, index) -> tensor<?x1xf32>
  %5 = "dlgraph.broadcast"(%4, %dim) {shape = ["?", 4]} : (tensor<?x1xf32>, index) -> tensor<?x4xf32>
  %6 = "dlgraph.sub"(%arg0, %5) : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  %7 = "dlgraph.mul"(%6, %6) : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  %8 = "dlgraph.reduce"(%7) {axes = [1], kind = "sum"} : (tensor<?x4xf32>) -> tensor<?xf32>
  %9 = "dlgraph.div"(%8, %2) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %10 = "dlgraph.reshape"(%9, %dim) {shape = ["?", 1]} : (tensor<?xf32>, index) -> tensor<?x1xf32>
  %11 = "dlgraph.constant"() {value = dense<9.99999974E-6> : tensor<f32>} : () -> tensor<f32>
  %12 = "dlgraph.broadcast"(%11, %dim) {shape = ["?", 1]} : (tensor<f32>, index) -> tensor<?x1xf32>
  %13 = "dlgraph.add"(%10, %12) : (tensor<?x1xf32>, tensor<?x1xf32>) -> tensor<?x1xf32>
  %14 = "dlgraph.sqrt"(%13) : (tensor<?x1xf32>) -> tensor<?x1xf32>
  %15 = "dlgraph.broadcast"(%14, %dim) {shape = ["?", 4]} : (tensor<?x1xf32>, index) -> tensor<?x4xf32>
  %16 = "dlgraph.div"(%6, %15) : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  return %16 : tensor<?x4xf32>
}

// CHECK-LABEL: @layer_norm_over_two_axes(
// CHECK-NEXT:  shape = [2, 12]
// CHECK-NEXT:  dlgraph.layer_norm
func.func @layer_norm_over_two_axes(%arg0: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %0 = "dlgraph.reduce"(%arg0) {axes = [1, 2], kind = "sum"} : (tensor<2x3x4xf32>) -> tensor<2xf32>
  %1 = "dlgraph.constant"() {value = dense<12.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.broadcast"(%1) {shape = [2]} : (tensor<f32>) -> tensor<2xf32>
  %3 = "dlgraph.div"(%0, %2) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %4 = "dlgraph.reshape"(%3) {shape = [2, 1, 1]} : (tensor<2xf32>) -> tensor<2x1x1xf32>
  %5 = "dlgraph.broadcast"(%4) {shape = [2, 3, 4]} : (tensor<2x1x1xf32>) -> tensor<2x3x4xf32>
  %6 = "dlgraph.sub"(%arg0, %5) : (tensor<2x3x4xf32>, tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  %7 = "dlgraph.mul"(%6, %6) : (tensor<2x3x4xf32>, tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  %8 = "dlgraph.reduce"(%7) {axes = [1, 2], kind = "sum"} : (tensor<2x3x4xf32>) -> tensor<2xf32>
  %9 = "dlgraph.div"(%8, %2) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %10 = "dlgraph.reshape"(%9) {shape = [2, 1, 1]} : (tensor<2xf32>) -> tensor<2x1x1xf32>
  %11 = "dlgraph.constant"() {value = dense<9.99999974E-6> : tensor<f32>} : () -> tensor<f32>
  %12 = "dlgraph.broadcast"(%11) {shape = [2, 1, 1]} : (tensor<f32>) -> tensor<2x1x1xf32>
  %13 = "dlgraph.add"(%10, %12) : (tensor<2x1x1xf32>, tensor<2x1x1xf32>) -> tensor<2x1x1xf32>
  %14 = "dlgraph.sqrt"(%13) : (tensor<2x1x1xf32>) -> tensor<2x1x1xf32>
  %15 = "dlgraph.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %16 = "dlgraph.broadcast"(%15) {shape = [2, 1, 1]} : (tensor<f32>) -> tensor<2x1x1xf32>
  %17 = "dlgraph.div"(%16, %14) : (tensor<2x1x1xf32>, tensor<2x1x1xf32>) -> tensor<2x1x1xf32>
  %18 = "dlgraph.broadcast"(%17) {shape = [2, 3, 4]} : (tensor<2x1x1xf32>) -> tensor<2x3x4xf32>
  %19 = "dlgraph.mul"(%6, %18) : (tensor<2x3x4xf32>, tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  return %19 : tensor<2x3x4xf32>
}

// CHECK-LABEL: @mean_along_another_axis(
// CHECK-NOT:   dlgraph.layer_norm
// CHECK:       dlgraph.sub
// CHECK-NEXT:  dlgraph.rms_norm
func.func @mean_along_another_axis(%arg0: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %0 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "sum"} : (tensor<3x3xf32>) -> tensor<3xf32>
  %1 = "dlgraph.constant"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "dlgraph.broadcast"(%1) {shape = [3]} : (tensor<f32>) -> tensor<3xf32>
  %3 = "dlgraph.div"(%0, %2) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %4 = "dlgraph.reshape"(%3) {shape = [1, 3]} : (tensor<3xf32>) -> tensor<1x3xf32>
  %5 = "dlgraph.broadcast"(%4) {shape = [3, 3]} : (tensor<1x3xf32>) -> tensor<3x3xf32>
  %6 = "dlgraph.sub"(%arg0, %5) : (tensor<3x3xf32>, tensor<3x3xf32>) -> tensor<3x3xf32>
  %7 = "dlgraph.mul"(%6, %6) : (tensor<3x3xf32>, tensor<3x3xf32>) -> tensor<3x3xf32>
  %8 = "dlgraph.reduce"(%7) {axes = [1], kind = "sum"} : (tensor<3x3xf32>) -> tensor<3xf32>
  %9 = "dlgraph.div"(%8, %2) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %10 = "dlgraph.reshape"(%9) {shape = [3, 1]} : (tensor<3xf32>) -> tensor<3x1xf32>
  %11 = "dlgraph.constant"() {value = dense<9.99999974E-6> : tensor<f32>} : () -> tensor<f32>
  %12 = "dlgraph.broadcast"(%11) {shape = [3, 1]} : (tensor<f32>) -> tensor<3x1xf32>
  %13 = "dlgraph.add"(%10, %12) : (tensor<3x1xf32>, tensor<3x1xf32>) -> tensor<3x1xf32>
  %14 = "dlgraph.sqrt"(%13) : (tensor<3x1xf32>) -> tensor<3x1xf32>
  %15 = "dlgraph.broadcast"(%14) {shape = [3, 3]} : (tensor<3x1xf32>) -> tensor<3x3xf32>
  %16 = "dlgraph.div"(%6, %15) : (tensor<3x3xf32>, tensor<3x3xf32>) -> tensor<3x3xf32>
  return %16 : tensor<3x3xf32>
}

// CHECK-LABEL: @rms_norm(
// CHECK-NEXT:  "dlgraph.rms_norm"(%arg0)
// CHECK-NEXT:  return
func.func @rms_norm(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "dlgraph.mul"(%arg0, %arg0) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = "dlgraph.reduce"(%0) {axes = [1], kind = "sum"} : (tensor<2x3xf32>) -> tensor<2xf32>
  %2 = "dlgraph.constant"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.broadcast"(%2) {shape = [2]} : (tensor<f32>) -> tensor<2xf32>
  %4 = "dlgraph.div"(%1, %3) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %5 = "dlgraph.reshape"(%4) {shape = [2, 1]} : (tensor<2xf32>) -> tensor<2x1xf32>
  %6 = "dlgraph.constant"() {value = dense<9.99999997E-7> : tensor<f32>} : () -> tensor<f32>
  %7 = "dlgraph.broadcast"(%6) {shape = [2, 1]} : (tensor<f32>) -> tensor<2x1xf32>
  %8 = "dlgraph.add"(%5, %7) : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xf32>
  %9 = "dlgraph.constant"() {value = dense<-0.5> : tensor<f32>} : () -> tensor<f32>
  %10 = "dlgraph.broadcast"(%9) {shape = [2, 1]} : (tensor<f32>) -> tensor<2x1xf32>
  %11 = "dlgraph.pow"(%8, %10) : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xf32>
  %12 = "dlgraph.broadcast"(%11) {shape = [2, 3]} : (tensor<2x1xf32>) -> tensor<2x3xf32>
  %13 = "dlgraph.mul"(%12, %arg0) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %13 : tensor<2x3xf32>
}

// CHECK-LABEL: @sum_divided_by_another_count(
// CHECK-NOT:   dlgraph.rms_norm
func.func @sum_divided_by_another_count(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "dlgraph.mul"(%arg0, %arg0) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = "dlgraph.reduce"(%0) {axes = [1], kind = "sum"} : (tensor<2x3xf32>) -> tensor<2xf32>
  %2 = "dlgraph.reshape"(%1) {shape = [2, 1]} : (tensor<2xf32>) -> tensor<2x1xf32>
  %3 = "dlgraph.constant"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %4 = "dlgraph.broadcast"(%3) {shape = [2, 1]} : (tensor<f32>) -> tensor<2x1xf32>
  %5 = "dlgraph.div"(%2, %4) : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xf32>
  %6 = "dlgraph.constant"() {value = dense<9.99999997E-7> : tensor<f32>} : () -> tensor<f32>
  %7 = "dlgraph.broadcast"(%6) {shape = [2, 1]} : (tensor<f32>) -> tensor<2x1xf32>
  %8 = "dlgraph.add"(%5, %7) : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xf32>
  %9 = "dlgraph.sqrt"(%8) : (tensor<2x1xf32>) -> tensor<2x1xf32>
  %10 = "dlgraph.broadcast"(%9) {shape = [2, 3]} : (tensor<2x1xf32>) -> tensor<2x3xf32>
  %11 = "dlgraph.div"(%arg0, %10) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %11 : tensor<2x3xf32>
}

// CHECK-LABEL: @softmax(
// CHECK-NEXT:  "dlgraph.softmax"(%arg0) {axis = 0
// CHECK-NEXT:  return
func.func @softmax(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "dlgraph.reduce"(%arg0) {axes = [0], kind = "max"} : (tensor<2x3xf32>) -> tensor<3xf32>
  %1 = "dlgraph.reshape"(%0) {shape = [1, 3]} : (tensor<3xf32>) -> tensor<1x3xf32>
  %2 = "dlgraph.broadcast"(%1) {shape = [2, 3]} : (tensor<1x3xf32>) -> tensor<2x3xf32>
  %3 = "dlgraph.sub"(%arg0, %2) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %4 = "dlgraph.exp"(%3) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %5 = "dlgraph.reduce"(%4) {axes = [0], kind = "sum"} : (tensor<2x3xf32>) -> tensor<3xf32>
  %6 = "dlgraph.reshape"(%5) {shape = [1, 3]} : (tensor<3xf32>) -> tensor<1x3xf32>
  %7 = "dlgraph.broadcast"(%6) {shape = [2, 3]} : (tensor<1x3xf32>) -> tensor<2x3xf32>
  %8 = "dlgraph.div"(%4, %7) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %8 : tensor<2x3xf32>
}

// CHECK-LABEL: @without_the_maximum_it_overflows(
// CHECK-NOT:   dlgraph.softmax
func.func @without_the_maximum_it_overflows(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "dlgraph.exp"(%arg0) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = "dlgraph.reduce"(%0) {axes = [0], kind = "sum"} : (tensor<2x3xf32>) -> tensor<3xf32>
  %2 = "dlgraph.reshape"(%1) {shape = [1, 3]} : (tensor<3xf32>) -> tensor<1x3xf32>
  %3 = "dlgraph.broadcast"(%2) {shape = [2, 3]} : (tensor<1x3xf32>) -> tensor<2x3xf32>
  %4 = "dlgraph.div"(%0, %3) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %4 : tensor<2x3xf32>
}

// CHECK-LABEL: @gelu(
// CHECK-NEXT:  "dlgraph.gelu"(%arg0)
// CHECK-NEXT:  return
func.func @gelu(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<1.41421354> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %2 = "dlgraph.div"(%arg0, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %3 = "dlgraph.erf"(%2) : (tensor<4xf32>) -> tensor<4xf32>
  %4 = "dlgraph.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %5 = "dlgraph.broadcast"(%4) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %6 = "dlgraph.add"(%3, %5) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %7 = "dlgraph.mul"(%arg0, %6) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %8 = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %9 = "dlgraph.broadcast"(%8) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %10 = "dlgraph.mul"(%7, %9) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %10 : tensor<4xf32>
}

// CHECK-LABEL: @erf_at_another_scale(
// CHECK-NOT:   dlgraph.gelu
func.func @erf_at_another_scale(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<1.414> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %2 = "dlgraph.div"(%arg0, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %3 = "dlgraph.erf"(%2) : (tensor<4xf32>) -> tensor<4xf32>
  %4 = "dlgraph.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %5 = "dlgraph.broadcast"(%4) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %6 = "dlgraph.add"(%3, %5) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %7 = "dlgraph.mul"(%arg0, %6) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %8 = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %9 = "dlgraph.broadcast"(%8) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %10 = "dlgraph.mul"(%7, %9) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %10 : tensor<4xf32>
}

// CHECK-LABEL: @erf_of_another_tensor(
// CHECK-NOT:   dlgraph.gelu
func.func @erf_of_another_tensor(%arg0: tensor<4xf32>, %arg1: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<1.41421354> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %2 = "dlgraph.div"(%arg1, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %3 = "dlgraph.erf"(%2) : (tensor<4xf32>) -> tensor<4xf32>
  %4 = "dlgraph.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %5 = "dlgraph.broadcast"(%4) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %6 = "dlgraph.add"(%3, %5) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %7 = "dlgraph.mul"(%arg0, %6) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %8 = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %9 = "dlgraph.broadcast"(%8) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %10 = "dlgraph.mul"(%7, %9) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %10 : tensor<4xf32>
}

// CHECK-LABEL: @gelu_by_tanh(
// CHECK-NEXT:  "dlgraph.gelu_tanh"(%arg0)
// CHECK-NEXT:  return
func.func @gelu_by_tanh(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %2 = "dlgraph.mul"(%1, %arg0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %3 = "dlgraph.mul"(%arg0, %arg0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %4 = "dlgraph.mul"(%3, %arg0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %5 = "dlgraph.constant"() {value = dense<0.044715> : tensor<f32>} : () -> tensor<f32>
  %6 = "dlgraph.broadcast"(%5) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %7 = "dlgraph.mul"(%6, %4) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %8 = "dlgraph.add"(%arg0, %7) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %9 = "dlgraph.constant"() {value = dense<0.797884583> : tensor<f32>} : () -> tensor<f32>
  %10 = "dlgraph.broadcast"(%9) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %11 = "dlgraph.mul"(%10, %8) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %12 = "dlgraph.tanh"(%11) : (tensor<4xf32>) -> tensor<4xf32>
  %13 = "dlgraph.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %14 = "dlgraph.broadcast"(%13) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %15 = "dlgraph.add"(%14, %12) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %16 = "dlgraph.mul"(%2, %15) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %16 : tensor<4xf32>
}

// CHECK-LABEL: @gelu_by_tanh_in_horner_form(
// CHECK-NEXT:  "dlgraph.gelu_tanh"(%arg0)
func.func @gelu_by_tanh_in_horner_form(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %2 = "dlgraph.mul"(%1, %arg0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %3 = "dlgraph.constant"() {value = dense<0.797884583> : tensor<f32>} : () -> tensor<f32>
  %4 = "dlgraph.broadcast"(%3) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %5 = "dlgraph.mul"(%arg0, %4) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %6 = "dlgraph.constant"() {value = dense<0.044715> : tensor<f32>} : () -> tensor<f32>
  %7 = "dlgraph.broadcast"(%6) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %8 = "dlgraph.mul"(%7, %arg0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %9 = "dlgraph.mul"(%8, %arg0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %10 = "dlgraph.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %11 = "dlgraph.broadcast"(%10) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %12 = "dlgraph.add"(%11, %9) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %13 = "dlgraph.mul"(%5, %12) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %14 = "dlgraph.tanh"(%13) : (tensor<4xf32>) -> tensor<4xf32>
  %15 = "dlgraph.add"(%11, %14) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %16 = "dlgraph.mul"(%2, %15) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %16 : tensor<4xf32>
}

// CHECK-LABEL: @tanh_of_another_cubic(
// CHECK-NOT:   dlgraph.gelu
func.func @tanh_of_another_cubic(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %1 = "dlgraph.broadcast"(%0) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %2 = "dlgraph.mul"(%1, %arg0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %3 = "dlgraph.constant"() {value = dense<0.797884583> : tensor<f32>} : () -> tensor<f32>
  %4 = "dlgraph.broadcast"(%3) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %5 = "dlgraph.mul"(%arg0, %4) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %6 = "dlgraph.constant"() {value = dense<0.04> : tensor<f32>} : () -> tensor<f32>
  %7 = "dlgraph.broadcast"(%6) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %8 = "dlgraph.mul"(%7, %arg0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %9 = "dlgraph.mul"(%8, %arg0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %10 = "dlgraph.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %11 = "dlgraph.broadcast"(%10) {shape = [4]} : (tensor<f32>) -> tensor<4xf32>
  %12 = "dlgraph.add"(%11, %9) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %13 = "dlgraph.mul"(%5, %12) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %14 = "dlgraph.tanh"(%13) : (tensor<4xf32>) -> tensor<4xf32>
  %15 = "dlgraph.add"(%11, %14) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %16 = "dlgraph.mul"(%2, %15) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %16 : tensor<4xf32>
}

// CHECK-LABEL: @root_as_a_power(
// CHECK-NEXT:  dlgraph.rms_norm
// CHECK-NEXT:  return
func.func @root_as_a_power(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "dlgraph.mul"(%arg0, %arg0) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = "dlgraph.reduce"(%0) {axes = [1], kind = "sum"} : (tensor<2x3xf32>) -> tensor<2xf32>
  %2 = "dlgraph.constant"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "dlgraph.broadcast"(%2) {shape = [2]} : (tensor<f32>) -> tensor<2xf32>
  %4 = "dlgraph.div"(%1, %3) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %5 = "dlgraph.reshape"(%4) {shape = [2, 1]} : (tensor<2xf32>) -> tensor<2x1xf32>
  %6 = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %7 = "dlgraph.broadcast"(%6) {shape = [2, 1]} : (tensor<f32>) -> tensor<2x1xf32>
  %8 = "dlgraph.add"(%5, %7) : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xf32>
  %9 = "dlgraph.pow"(%8, %7) : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xf32>
  %10 = "dlgraph.broadcast"(%9) {shape = [2, 3]} : (tensor<2x1xf32>) -> tensor<2x3xf32>
  %11 = "dlgraph.div"(%arg0, %10) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %11 : tensor<2x3xf32>
}

// CHECK-LABEL: @norm_along_a_dynamic_axis(
// CHECK:       dlgraph.rms_norm
// CHECK-NOT:   dlgraph.div
// CHECK:       return
func.func @norm_along_a_dynamic_axis(%arg0: tensor<2x?xf32> {dlcomp.axes = ["", "n"]}) -> tensor<2x?xf32> {
  %0 = "dlgraph.mul"(%arg0, %arg0) : (tensor<2x?xf32>, tensor<2x?xf32>) -> tensor<2x?xf32>
  %1 = "dlgraph.reduce"(%0) {axes = [1], kind = "sum"} : (tensor<2x?xf32>) -> tensor<2xf32>
  %c1 = arith.constant 1 : index
  %dim = tensor.dim %arg0, %c1 : tensor<2x?xf32>
  %2 = "dlgraph.from_sizes"(%dim) {values = ["?"]} : (index) -> tensor<1xi64>
  %3 = "dlgraph.reshape"(%2) {shape = []} : (tensor<1xi64>) -> tensor<i64>
  %4 = "dlgraph.cast"(%3) : (tensor<i64>) -> tensor<f32>
  %5 = "dlgraph.broadcast"(%4) {shape = [2]} : (tensor<f32>) -> tensor<2xf32>
  %6 = "dlgraph.div"(%1, %5) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %7 = "dlgraph.reshape"(%6) {shape = [2, 1]} : (tensor<2xf32>) -> tensor<2x1xf32>
  %8 = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %9 = "dlgraph.broadcast"(%8) {shape = [2, 1]} : (tensor<f32>) -> tensor<2x1xf32>
  %10 = "dlgraph.add"(%7, %9) : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xf32>
  %11 = "dlgraph.sqrt"(%10) : (tensor<2x1xf32>) -> tensor<2x1xf32>
  %12 = "dlgraph.broadcast"(%11, %dim) {shape = [2, "?"]} : (tensor<2x1xf32>, index) -> tensor<2x?xf32>
  %13 = "dlgraph.div"(%arg0, %12) : (tensor<2x?xf32>, tensor<2x?xf32>) -> tensor<2x?xf32>
  return %13 : tensor<2x?xf32>
}

// CHECK-LABEL: @log_sum_exp(
// CHECK:       dlgraph.log1p
func.func @log_sum_exp(%arg0: tensor<2x3xf32>) -> tensor<2x1xf32> {
  %0 = "dlgraph.reduce"(%arg0) {axes = [1], kind = "max"} : (tensor<2x3xf32>) -> tensor<2xf32>
  %1 = "dlgraph.reshape"(%0) {shape = [2, 1]} : (tensor<2xf32>) -> tensor<2x1xf32>
  %2 = "dlgraph.broadcast"(%1) {shape = [2, 3]} : (tensor<2x1xf32>) -> tensor<2x3xf32>
  %3 = "dlgraph.sub"(%arg0, %2) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %4 = "dlgraph.exp"(%3) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %5 = "dlgraph.reduce"(%4) {axes = [1], kind = "sum"} : (tensor<2x3xf32>) -> tensor<2xf32>
  %6 = "dlgraph.reshape"(%5) {shape = [2, 1]} : (tensor<2xf32>) -> tensor<2x1xf32>
  %7 = "dlgraph.log"(%6) : (tensor<2x1xf32>) -> tensor<2x1xf32>
  return %7 : tensor<2x1xf32>
}

// CHECK-LABEL: @sum_without_a_term_of_one(
// CHECK:       "dlgraph.log"
func.func @sum_without_a_term_of_one(%arg0: tensor<2x3xf32>) -> tensor<1x3xf32> {
  %0 = "dlgraph.reduce"(%arg0) {axes = [1], kind = "max"} : (tensor<2x3xf32>) -> tensor<2xf32>
  %1 = "dlgraph.reshape"(%0) {shape = [2, 1]} : (tensor<2xf32>) -> tensor<2x1xf32>
  %2 = "dlgraph.broadcast"(%1) {shape = [2, 3]} : (tensor<2x1xf32>) -> tensor<2x3xf32>
  %3 = "dlgraph.sub"(%arg0, %2) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %4 = "dlgraph.exp"(%3) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %5 = "dlgraph.reduce"(%4) {axes = [0], kind = "sum"} : (tensor<2x3xf32>) -> tensor<3xf32>
  %6 = "dlgraph.reshape"(%5) {shape = [1, 3]} : (tensor<3xf32>) -> tensor<1x3xf32>
  %7 = "dlgraph.log"(%6) : (tensor<1x3xf32>) -> tensor<1x3xf32>
  return %7 : tensor<1x3xf32>
}
