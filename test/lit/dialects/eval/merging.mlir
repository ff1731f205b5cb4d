// RUN: dlcomp-opt %s --hoist-invariants --graph-cse | filecheck %s
// RUN: dlcomp-opt %s --hoist-invariants --graph-cse --emit=python | filecheck %s --check-prefix=ANF
// RUN: dlcomp-opt %s --emit=cps | filecheck %s --check-prefix=CPS

//   c = a + b
//   if a < 5:  c = c * 2 + 1;  d = c * 3 - 1
//   else:      c = c * 2 + 2;  d = c * 3 - 1
//   e = c + 2
//
// Both `c * 2` are of one `c`, and merge. Each `c * 3 - 1` is of a `c` of its own.

// CHECK:      %[[C0:.*]] = arith.addi %arg0, %arg1
// CHECK:      %[[TWICE:.*]] = arith.muli %[[C0]], %c2
// CHECK:      scf.if
// CHECK-NEXT:   %[[C1:.*]] = arith.addi %[[TWICE]], %c1
// CHECK-NEXT:   %[[THRICE1:.*]] = arith.muli %[[C1]], %c3
// CHECK-NEXT:   arith.subi %[[THRICE1]], %c1
// CHECK:      else
// CHECK-NEXT:   %[[C2:.*]] = arith.addi %[[TWICE]], %c2
// CHECK-NEXT:   %[[THRICE2:.*]] = arith.muli %[[C2]], %c3
// CHECK-NEXT:   arith.subi %[[THRICE2]], %c1

// ANF:      def example(
// ANF:        if {{v[0-9]+}}:
// ANF:          [[JOINED:v[0-9]+, v[0-9]+]] = {{v[0-9]+, v[0-9]+}}
// ANF-NEXT:   else:
// ANF:          [[JOINED]] = {{v[0-9]+, v[0-9]+}}

// CPS:      def block1(
// CPS:        return block3,
// CPS:      def block2(
// CPS:        return block3,
// CPS:        return k, {{v[0-9]+, v[0-9]+}}
func.func @example(%a: i32, %b: i32) -> (i32, i32) {
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %three = arith.constant 3 : i32
  %five = arith.constant 5 : i32
  %c0 = arith.addi %a, %b : i32
  %small = arith.cmpi slt, %a, %five : i32
  %c3, %d = scf.if %small -> (i32, i32) {
    %twice = arith.muli %c0, %two : i32
    %c1 = arith.addi %twice, %one : i32
    %thrice = arith.muli %c1, %three : i32
    %d1 = arith.subi %thrice, %one : i32
    scf.yield %c1, %d1 : i32, i32
  } else {
    %twice = arith.muli %c0, %two : i32
    %c2 = arith.addi %twice, %two : i32
    %thrice = arith.muli %c2, %three : i32
    %d2 = arith.subi %thrice, %one : i32
    scf.yield %c2, %d2 : i32, i32
  }
  %e = arith.addi %c3, %two : i32
  return %e, %d : i32, i32
}
