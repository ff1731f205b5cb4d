// RUN: dlcomp-opt %s --expand-half-conversions=target=x86-64-v2 | filecheck %s --check-prefixes=CHECK,OLD
// RUN: dlcomp-opt %s --expand-half-conversions=target=x86-64-v3 | filecheck %s --check-prefixes=CHECK,F16C

// CHECK-LABEL: @both_ways(
// OLD-NOT:     arith.{{extf|truncf}}
// F16C-NEXT:   arith.truncf
// F16C-NEXT:   arith.extf
func.func @both_ways(%x: vector<4xf32>) -> vector<4xf32> {
  %0 = arith.truncf %x : vector<4xf32> to vector<4xf16>
  %1 = arith.extf %0 : vector<4xf16> to vector<4xf32>
  return %1 : vector<4xf32>
}

// CHECK-LABEL: @other_widths_stay(
// CHECK-NEXT:  arith.extf
func.func @other_widths_stay(%x: f32) -> f64 {
  %0 = arith.extf %x : f32 to f64
  return %0 : f64
}
