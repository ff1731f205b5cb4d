// RUN: dlcomp-opt %s --use-unsigned-activations=target=x86-64-v4+avx512_vnni | filecheck %s
// RUN: dlcomp-opt %s --use-unsigned-activations=target=aarch64+asimddp | filecheck %s --check-prefix=NONE

// Arm's dot product takes int8 data.
// NONE-NOT: ui8

// CHECK-LABEL: @round_trip(
// CHECK:       dense<1.250000e+02>
// CHECK:       "dlgraph.saturate"{{.*}} -> tensor<4x9xui8>
// CHECK:       dense<125>
// CHECK:       "dlgraph.sub"
// CHECK-NEXT:  return
func.func @round_trip(%x: tensor<4x9xf32>) -> tensor<4x9xi32> {
  %gain0 = "dlgraph.constant"() {value = dense<100.0> : tensor<f32>} : () -> tensor<f32>
  %gain = "dlgraph.broadcast"(%gain0) {shape = [4, 9]} : (tensor<f32>) -> tensor<4x9xf32>
  %scaled = "dlgraph.mul"(%x, %gain) : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  %round = "dlgraph.round"(%scaled) : (tensor<4x9xf32>) -> tensor<4x9xf32>
  %offset0 = "dlgraph.constant"() {value = dense<-3.0> : tensor<f32>} : () -> tensor<f32>
  %offset = "dlgraph.broadcast"(%offset0) {shape = [4, 9]} : (tensor<f32>) -> tensor<4x9xf32>
  %moved = "dlgraph.add"(%round, %offset) : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  %codes = "dlgraph.saturate"(%moved) : (tensor<4x9xf32>) -> tensor<4x9xi8>
  %wide = "dlgraph.cast"(%codes) : (tensor<4x9xi8>) -> tensor<4x9xi32>
  %zero0 = "dlgraph.constant"() {value = dense<-3> : tensor<i32>} : () -> tensor<i32>
  %zero = "dlgraph.broadcast"(%zero0) {shape = [4, 9]} : (tensor<i32>) -> tensor<4x9xi32>
  %y = "dlgraph.sub"(%wide, %zero) : (tensor<4x9xi32>, tensor<4x9xi32>) -> tensor<4x9xi32>
  return %y : tensor<4x9xi32>
}

// CHECK-LABEL: @symmetric(
// CHECK:       dense<1.280000e+02>
// CHECK:       "dlgraph.saturate"{{.*}} -> tensor<4x9xui8>
// CHECK:       dense<128>
// CHECK:       "dlgraph.sub"
// CHECK-NEXT:  return
func.func @symmetric(%x: tensor<4x9xf32>) -> tensor<4x9xi32> {
  %gain0 = "dlgraph.constant"() {value = dense<100.0> : tensor<f32>} : () -> tensor<f32>
  %gain = "dlgraph.broadcast"(%gain0) {shape = [4, 9]} : (tensor<f32>) -> tensor<4x9xf32>
  %scaled = "dlgraph.mul"(%x, %gain) : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  %round = "dlgraph.round"(%scaled) : (tensor<4x9xf32>) -> tensor<4x9xf32>
  %codes = "dlgraph.saturate"(%round) : (tensor<4x9xf32>) -> tensor<4x9xi8>
  %wide = "dlgraph.cast"(%codes) : (tensor<4x9xi8>) -> tensor<4x9xi32>
  %zero0 = "dlgraph.constant"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %zero = "dlgraph.broadcast"(%zero0) {shape = [4, 9]} : (tensor<i32>) -> tensor<4x9xi32>
  %y = "dlgraph.sub"(%wide, %zero) : (tensor<4x9xi32>, tensor<4x9xi32>) -> tensor<4x9xi32>
  return %y : tensor<4x9xi32>
}

// CHECK-LABEL: @returned_codes_stay(
// CHECK-NOT:   ui8
// CHECK:       return
func.func @returned_codes_stay(%x: tensor<4x9xf32>) -> (tensor<4x9xi32>, tensor<4x9xi8>) {
  %gain0 = "dlgraph.constant"() {value = dense<100.0> : tensor<f32>} : () -> tensor<f32>
  %gain = "dlgraph.broadcast"(%gain0) {shape = [4, 9]} : (tensor<f32>) -> tensor<4x9xf32>
  %scaled = "dlgraph.mul"(%x, %gain) : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  %round = "dlgraph.round"(%scaled) : (tensor<4x9xf32>) -> tensor<4x9xf32>
  %offset0 = "dlgraph.constant"() {value = dense<-3.0> : tensor<f32>} : () -> tensor<f32>
  %offset = "dlgraph.broadcast"(%offset0) {shape = [4, 9]} : (tensor<f32>) -> tensor<4x9xf32>
  %moved = "dlgraph.add"(%round, %offset) : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  %codes = "dlgraph.saturate"(%moved) : (tensor<4x9xf32>) -> tensor<4x9xi8>
  %wide = "dlgraph.cast"(%codes) : (tensor<4x9xi8>) -> tensor<4x9xi32>
  %zero0 = "dlgraph.constant"() {value = dense<-3> : tensor<i32>} : () -> tensor<i32>
  %zero = "dlgraph.broadcast"(%zero0) {shape = [4, 9]} : (tensor<i32>) -> tensor<4x9xi32>
  %y = "dlgraph.sub"(%wide, %zero) : (tensor<4x9xi32>, tensor<4x9xi32>) -> tensor<4x9xi32>
  return %y, %codes : tensor<4x9xi32>, tensor<4x9xi8>
}

// CHECK-LABEL: @another_zero_point_stays(
// CHECK-NOT:   ui8
// CHECK:       return
func.func @another_zero_point_stays(%x: tensor<4x9xf32>) -> tensor<4x9xi32> {
  %gain0 = "dlgraph.constant"() {value = dense<100.0> : tensor<f32>} : () -> tensor<f32>
  %gain = "dlgraph.broadcast"(%gain0) {shape = [4, 9]} : (tensor<f32>) -> tensor<4x9xf32>
  %scaled = "dlgraph.mul"(%x, %gain) : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  %round = "dlgraph.round"(%scaled) : (tensor<4x9xf32>) -> tensor<4x9xf32>
  %offset0 = "dlgraph.constant"() {value = dense<-3.0> : tensor<f32>} : () -> tensor<f32>
  %offset = "dlgraph.broadcast"(%offset0) {shape = [4, 9]} : (tensor<f32>) -> tensor<4x9xf32>
  %moved = "dlgraph.add"(%round, %offset) : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  %codes = "dlgraph.saturate"(%moved) : (tensor<4x9xf32>) -> tensor<4x9xi8>
  %wide = "dlgraph.cast"(%codes) : (tensor<4x9xi8>) -> tensor<4x9xi32>
  %zero0 = "dlgraph.constant"() {value = dense<5> : tensor<i32>} : () -> tensor<i32>
  %zero = "dlgraph.broadcast"(%zero0) {shape = [4, 9]} : (tensor<i32>) -> tensor<4x9xi32>
  %y = "dlgraph.sub"(%wide, %zero) : (tensor<4x9xi32>, tensor<4x9xi32>) -> tensor<4x9xi32>
  return %y : tensor<4x9xi32>
}

// CHECK-LABEL: @weights_stay(
// CHECK-NOT:   ui8
// CHECK:       return
func.func @weights_stay() -> tensor<4x9xi32> {
  %x0 = "dlgraph.constant"() {value = dense<2.5> : tensor<f32>} : () -> tensor<f32>
  %x = "dlgraph.broadcast"(%x0) {shape = [4, 9]} : (tensor<f32>) -> tensor<4x9xf32>
  %gain0 = "dlgraph.constant"() {value = dense<100.0> : tensor<f32>} : () -> tensor<f32>
  %gain = "dlgraph.broadcast"(%gain0) {shape = [4, 9]} : (tensor<f32>) -> tensor<4x9xf32>
  %scaled = "dlgraph.mul"(%x, %gain) : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  %round = "dlgraph.round"(%scaled) : (tensor<4x9xf32>) -> tensor<4x9xf32>
  %offset0 = "dlgraph.constant"() {value = dense<-3.0> : tensor<f32>} : () -> tensor<f32>
  %offset = "dlgraph.broadcast"(%offset0) {shape = [4, 9]} : (tensor<f32>) -> tensor<4x9xf32>
  %moved = "dlgraph.add"(%round, %offset) : (tensor<4x9xf32>, tensor<4x9xf32>) -> tensor<4x9xf32>
  %codes = "dlgraph.saturate"(%moved) : (tensor<4x9xf32>) -> tensor<4x9xi8>
  %wide = "dlgraph.cast"(%codes) : (tensor<4x9xi8>) -> tensor<4x9xi32>
  %zero0 = "dlgraph.constant"() {value = dense<-3> : tensor<i32>} : () -> tensor<i32>
  %zero = "dlgraph.broadcast"(%zero0) {shape = [4, 9]} : (tensor<i32>) -> tensor<4x9xi32>
  %y = "dlgraph.sub"(%wide, %zero) : (tensor<4x9xi32>, tensor<4x9xi32>) -> tensor<4x9xi32>
  return %y : tensor<4x9xi32>
}
