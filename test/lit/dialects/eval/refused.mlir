// RUN: dlcomp-opt %s --emit=python --verify-diagnostics

func.func @f(%x: vector<4xf32>) -> vector<4xf32> {
  // expected-error @below {{arith.addf has no form in Python}}
  %y = arith.addf %x, %x : vector<4xf32>
  return %y : vector<4xf32>
}
