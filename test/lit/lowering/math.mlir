// RUN: dlcomp-opt %s --approximate-math | filecheck %s

// CHECK-LABEL: @float32_vectors_become_arithmetic(
// CHECK-NOT:   math.{{exp|erf|tanh|log}}
// CHECK:       return
func.func @float32_vectors_become_arithmetic(%x: vector<8xf32>) -> vector<8xf32> {
  %0 = math.exp %x : vector<8xf32>
  %1 = math.erf %0 : vector<8xf32>
  %2 = math.tanh %1 : vector<8xf32>
  %3 = math.expm1 %2 : vector<8xf32>
  %4 = math.log %3 : vector<8xf32>
  %5 = math.log1p %4 : vector<8xf32>
  return %5 : vector<8xf32>
}

// CHECK-LABEL: @float64_is_left_to_libm(
// CHECK-NEXT:  math.exp
// CHECK-NEXT:  math.erf
// CHECK-NEXT:  math.tanh
func.func @float64_is_left_to_libm(%x: f64) -> f64 {
  %0 = math.exp %x : f64
  %1 = math.erf %0 : f64
  %2 = math.tanh %1 : f64
  return %2 : f64
}

// CHECK-LABEL: @expm1_has_a_series_near_zero(
// CHECK:       math.absf
// CHECK:       math.exp %arg0
// CHECK:       arith.select
func.func @expm1_has_a_series_near_zero(%x: f64) -> f64 {
  %0 = math.expm1 %x : f64
  return %0 : f64
}
