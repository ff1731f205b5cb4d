// RUN: rm -rf %t.cache
// RUN: env DLCOMP_CACHE_DIR=%t.cache dlcomp-opt %s --superoptimize='seconds=3 target=x86-64-v3 remarks' 2> %t | filecheck %s
// RUN: filecheck %s --check-prefix=WHY < %t

// CHECK-LABEL: @a_loop_body
// CHECK:       scf.for
// CHECK-NOT:   arith.shrui
// CHECK:       math.ctpop
// WHY:         remark: @a_loop_body {{.*}}: proved, 7 -> {{[23]}} instructions
func.func @a_loop_body(%a: memref<?xi8>, %n: index, %step: index) {
  %1 = arith.constant 1 : i8
  %2 = arith.constant 2 : i8
  %4 = arith.constant 4 : i8
  scf.for %i = %step to %n step %step {
    %x = memref.load %a[%i] : memref<?xi8>
    %s1 = arith.shrui %x, %1 : i8
    %x1 = arith.xori %x, %s1 : i8
    %s2 = arith.shrui %x1, %2 : i8
    %x2 = arith.xori %x1, %s2 : i8
    %s4 = arith.shrui %x2, %4 : i8
    %x4 = arith.xori %x2, %s4 : i8
    %parity = arith.andi %x4, %1 : i8
    memref.store %parity, %a[%i] : memref<?xi8>
  }
  return
}

// CHECK-LABEL: @what_is_best_or_not_modelled_stays
// CHECK-NEXT:  arith.muli %arg0, %arg0 : i32
// CHECK-NEXT:  arith.subi %arg1, %arg1 : i128
// CHECK-NEXT:  arith.subf
// WHY:         kept, as no better rewrite was found
// WHY:         arith.subi {{.*}} left, as i128 is no integer of
// WHY:         arith.subf {{.*}} left, as it works on floating-point numbers
func.func @what_is_best_or_not_modelled_stays(%x: i32, %wide: i128, %f: f32) -> (i32, i128, f32) {
  %0 = arith.muli %x, %x : i32
  %1 = arith.subi %wide, %wide : i128
  %2 = arith.subf %f, %f : f32
  return %0, %1, %2 : i32, i128, f32
}
