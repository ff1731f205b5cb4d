// RUN: %exits 1 dlcomp-opt %s --apply-schedules 2>&1 | filecheck %s

// CHECK:      the loop 'i' cannot be parallel
// CHECK-NEXT: illegal.mlir:10:5: iteration (i=0) writes
// CHECK-NEXT: illegal.mlir:10:5: iteration (i=1) writes it afterwards
func.func @last_one_wins(%n: index, %c: memref<index>) attributes {dlcomp.script, dlcomp.schedule = [[]]} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    memref.store %i, %c[] : memref<index>
  } {dlcomp.loop = "i", dlcomp.mode = "parallel"}
  return
}
