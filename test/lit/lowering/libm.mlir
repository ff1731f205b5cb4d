// RUN: dlcomp-opt %s --approximate-libm | filecheck %s

// CHECK-LABEL: @only_large_lanes_go_to_libm(
// CHECK-NOT:   math.sin
// CHECK:       %[[ANY:.*]] = vector.reduction <or>
// CHECK:       scf.if %[[ANY]]
// CHECK-NEXT:  math.sin
// CHECK-NEXT:  arith.select
func.func @only_large_lanes_go_to_libm(%x: vector<8xf32>) -> vector<8xf32> {
  %0 = math.sin %x : vector<8xf32>
  return %0 : vector<8xf32>
}

// CHECK-LABEL: @float64_is_left_to_libm(
// CHECK-NEXT:  math.cos
// CHECK-NEXT:  return
func.func @float64_is_left_to_libm(%x: f64) -> f64 {
  %0 = math.cos %x : f64
  return %0 : f64
}

// CHECK-LABEL: @no_call_is_left(
// CHECK-NOT:   math.{{exp|log|powf|atan2}}
// CHECK:       return
func.func @no_call_is_left(%x: vector<8xf32>, %wide: f64) -> (vector<8xf32>, f64) {
  %0 = math.powf %x, %x : vector<8xf32>
  %1 = math.atan2 %0, %x : vector<8xf32>
  %2 = math.exp %wide : f64
  %3 = math.log %2 : f64
  return %1, %3 : vector<8xf32>, f64
}

// CHECK-LABEL: @only_large_quotients_go_to_libm(
// CHECK-NOT:   arith.remf
// CHECK:       scf.if
// CHECK-NEXT:  arith.remf
func.func @only_large_quotients_go_to_libm(%x: f32, %y: f32) -> f32 {
  %0 = arith.remf %x, %y : f32
  return %0 : f32
}
