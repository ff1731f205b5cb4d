// RUN: dlcomp-opt %s --keep-quantized | filecheck %s

// CHECK-LABEL: @the_same_coding_changes_nothing(
// CHECK-NOT:   dlgraph.round
// CHECK:       return
func.func @the_same_coding_changes_nothing(%q: tensor<1x1x4xui8>) -> tensor<1x1x4xf32> {
  %wide = "dlgraph.cast"(%q) : (tensor<1x1x4xui8>) -> tensor<1x1x4xf32>
  %cfirst = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %first = "dlgraph.broadcast"(%cfirst) {shape = [1, 1, 4]} : (tensor<f32>) -> tensor<1x1x4xf32>
  %real = "dlgraph.mul"(%wide, %first) : (tensor<1x1x4xf32>, tensor<1x1x4xf32>) -> tensor<1x1x4xf32>
  %moved = "dlgraph.transpose"(%real) {perm = [1, 0, 2]} : (tensor<1x1x4xf32>) -> tensor<1x1x4xf32>
  %cscale = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %scale = "dlgraph.broadcast"(%cscale) {shape = [1, 1, 4]} : (tensor<f32>) -> tensor<1x1x4xf32>
  %steps = "dlgraph.div"(%moved, %scale) : (tensor<1x1x4xf32>, tensor<1x1x4xf32>) -> tensor<1x1x4xf32>
  %whole = "dlgraph.round"(%steps) : (tensor<1x1x4xf32>) -> tensor<1x1x4xf32>
  %codes = "dlgraph.saturate"(%whole) : (tensor<1x1x4xf32>) -> tensor<1x1x4xui8>
  %again = "dlgraph.cast"(%codes) : (tensor<1x1x4xui8>) -> tensor<1x1x4xf32>
  %y = "dlgraph.mul"(%again, %scale) : (tensor<1x1x4xf32>, tensor<1x1x4xf32>) -> tensor<1x1x4xf32>
  return %y : tensor<1x1x4xf32>
}

// CHECK-LABEL: @another_coding_stays(
// CHECK:       dlgraph.round
func.func @another_coding_stays(%q: tensor<1x1x4xui8>) -> tensor<1x1x4xf32> {
  %wide = "dlgraph.cast"(%q) : (tensor<1x1x4xui8>) -> tensor<1x1x4xf32>
  %cfirst = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %first = "dlgraph.broadcast"(%cfirst) {shape = [1, 1, 4]} : (tensor<f32>) -> tensor<1x1x4xf32>
  %real = "dlgraph.mul"(%wide, %first) : (tensor<1x1x4xf32>, tensor<1x1x4xf32>) -> tensor<1x1x4xf32>
  %moved = "dlgraph.transpose"(%real) {perm = [1, 0, 2]} : (tensor<1x1x4xf32>) -> tensor<1x1x4xf32>
  %cscale = "dlgraph.constant"() {value = dense<0.75> : tensor<f32>} : () -> tensor<f32>
  %scale = "dlgraph.broadcast"(%cscale) {shape = [1, 1, 4]} : (tensor<f32>) -> tensor<1x1x4xf32>
  %steps = "dlgraph.div"(%moved, %scale) : (tensor<1x1x4xf32>, tensor<1x1x4xf32>) -> tensor<1x1x4xf32>
  %whole = "dlgraph.round"(%steps) : (tensor<1x1x4xf32>) -> tensor<1x1x4xf32>
  %codes = "dlgraph.saturate"(%whole) : (tensor<1x1x4xf32>) -> tensor<1x1x4xui8>
  %again = "dlgraph.cast"(%codes) : (tensor<1x1x4xui8>) -> tensor<1x1x4xf32>
  %y = "dlgraph.mul"(%again, %scale) : (tensor<1x1x4xf32>, tensor<1x1x4xf32>) -> tensor<1x1x4xf32>
  return %y : tensor<1x1x4xf32>
}

// CHECK-LABEL: @a_pool_of_codes(
// CHECK:       "dlgraph.window"(%arg0)
// CHECK-NOT:   dlgraph.round
// CHECK:       return
func.func @a_pool_of_codes(%q: tensor<1x1x4xui8>) -> tensor<1x1x2xf32> {
  %wide = "dlgraph.cast"(%q) : (tensor<1x1x4xui8>) -> tensor<1x1x4xf32>
  %cfirst = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %first = "dlgraph.broadcast"(%cfirst) {shape = [1, 1, 4]} : (tensor<f32>) -> tensor<1x1x4xf32>
  %real = "dlgraph.mul"(%wide, %first) : (tensor<1x1x4xf32>, tensor<1x1x4xf32>) -> tensor<1x1x4xf32>
  %moved = "dlgraph.window"(%real) {kind = "max", window = [1, 1, 2], strides = [1, 1, 2], dilations = [1, 1, 1]} : (tensor<1x1x4xf32>) -> tensor<1x1x2xf32>
  %cscale = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %scale = "dlgraph.broadcast"(%cscale) {shape = [1, 1, 2]} : (tensor<f32>) -> tensor<1x1x2xf32>
  %steps = "dlgraph.div"(%moved, %scale) : (tensor<1x1x2xf32>, tensor<1x1x2xf32>) -> tensor<1x1x2xf32>
  %whole = "dlgraph.round"(%steps) : (tensor<1x1x2xf32>) -> tensor<1x1x2xf32>
  %codes = "dlgraph.saturate"(%whole) : (tensor<1x1x2xf32>) -> tensor<1x1x2xui8>
  %again = "dlgraph.cast"(%codes) : (tensor<1x1x2xui8>) -> tensor<1x1x2xf32>
  %y = "dlgraph.mul"(%again, %scale) : (tensor<1x1x2xf32>, tensor<1x1x2xf32>) -> tensor<1x1x2xf32>
  return %y : tensor<1x1x2xf32>
}

// CHECK-LABEL: @pieces_are_quantized_before_they_are_joined(
// CHECK:       tensor.concat {{.*}} -> tensor<1x1x8xui8>
func.func @pieces_are_quantized_before_they_are_joined(%q: tensor<1x1x4xui8>) -> tensor<1x1x8xf32> {
  %wide = "dlgraph.cast"(%q) : (tensor<1x1x4xui8>) -> tensor<1x1x4xf32>
  %cfirst = "dlgraph.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %first = "dlgraph.broadcast"(%cfirst) {shape = [1, 1, 4]} : (tensor<f32>) -> tensor<1x1x4xf32>
  %real = "dlgraph.mul"(%wide, %first) : (tensor<1x1x4xf32>, tensor<1x1x4xf32>) -> tensor<1x1x4xf32>
  %moved = tensor.concat dim(2) %real, %real : (tensor<1x1x4xf32>, tensor<1x1x4xf32>) -> tensor<1x1x8xf32>
  %cscale = "dlgraph.constant"() {value = dense<0.75> : tensor<f32>} : () -> tensor<f32>
  %scale = "dlgraph.broadcast"(%cscale) {shape = [1, 1, 8]} : (tensor<f32>) -> tensor<1x1x8xf32>
  %steps = "dlgraph.div"(%moved, %scale) : (tensor<1x1x8xf32>, tensor<1x1x8xf32>) -> tensor<1x1x8xf32>
  %whole = "dlgraph.round"(%steps) : (tensor<1x1x8xf32>) -> tensor<1x1x8xf32>
  %codes = "dlgraph.saturate"(%whole) : (tensor<1x1x8xf32>) -> tensor<1x1x8xui8>
  %again = "dlgraph.cast"(%codes) : (tensor<1x1x8xui8>) -> tensor<1x1x8xf32>
  %y = "dlgraph.mul"(%again, %scale) : (tensor<1x1x8xf32>, tensor<1x1x8xf32>) -> tensor<1x1x8xf32>
  return %y : tensor<1x1x8xf32>
}
