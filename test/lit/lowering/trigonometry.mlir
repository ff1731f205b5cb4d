// RUN: dlcomp-opt %s --approximate-trigonometry | filecheck %s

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
