// RUN: rm -rf %t.cache
// RUN: env DLCOMP_CACHE_DIR=%t.cache dlcomp-opt %s --superoptimize='seconds=2.5' | filecheck %s

// CHECK-LABEL: @a_stored_value_is_forwarded
// CHECK-NOT:   memref.load
// CHECK:       return %arg2
func.func @a_stored_value_is_forwarded(%a: memref<?xi32>, %i: index, %x: i32) -> i32 {
  memref.store %x, %a[%i] : memref<?xi32>
  %0 = memref.load %a[%i] : memref<?xi32>
  return %0 : i32
}

// CHECK-LABEL: @not_past_a_buffer_that_may_overlap
// CHECK-COUNT-2: memref.store
// CHECK:       memref.load
func.func @not_past_a_buffer_that_may_overlap(%a: memref<4xi32>, %b: memref<16xi8>, %i: index, %x: i32, %y: i8) -> i32 {
  memref.store %x, %a[%i] : memref<4xi32>
  memref.store %y, %b[%i] : memref<16xi8>
  %0 = memref.load %a[%i] : memref<4xi32>
  return %0 : i32
}

// CHECK-LABEL: @but_past_another_element
// CHECK-NOT:   memref.load
// CHECK:       return %arg1
func.func @but_past_another_element(%a: memref<2x2xi32>, %x: i32, %y: i32) -> i32 {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  memref.store %x, %a[%0, %1] : memref<2x2xi32>
  memref.store %y, %a[%1, %0] : memref<2x2xi32>
  %2 = memref.load %a[%0, %1] : memref<2x2xi32>
  return %2 : i32
}

// CHECK-LABEL: @an_overwritten_store_and_a_stack_slot_go
// CHECK-NEXT:  memref.store %arg2, %arg0[]
// CHECK-NEXT:  return %arg1
func.func @an_overwritten_store_and_a_stack_slot_go(%a: memref<i64>, %x: i64, %y: i64) -> i64 {
  %slot = memref.alloca() : memref<i64>
  memref.store %x, %slot[] : memref<i64>
  memref.store %x, %a[] : memref<i64>
  memref.store %y, %a[] : memref<i64>
  %0 = memref.load %slot[] : memref<i64>
  return %0 : i64
}

// CHECK-LABEL: @a_store_that_may_be_read_stays
// CHECK-COUNT-3: memref.store
func.func @a_store_that_may_be_read_stays(%a: memref<i32>, %b: memref<i32>, %f: memref<f32>, %x: i32, %y: i32) -> (i32, f32) {
  memref.store %x, %a[] : memref<i32>
  %0 = memref.load %b[] : memref<i32>
  memref.store %y, %a[] : memref<i32>
  %1 = memref.load %f[] : memref<f32>
  memref.store %x, %a[] : memref<i32>
  return %0, %1 : i32, f32
}

// CHECK-LABEL: @a_slot_from_outside_a_loop_is_read_again
// CHECK:       scf.for
// CHECK:       memref.store
func.func @a_slot_from_outside_a_loop_is_read_again(%out: memref<?xindex>, %n: index, %step: index) {
  %slot = memref.alloca() : memref<index>
  scf.for %i = %step to %n step %step {
    %0 = memref.load %slot[] : memref<index>
    memref.store %i, %slot[] : memref<index>
    memref.store %0, %out[%i] : memref<?xindex>
    // CHECK-NEXT: memref.store
  }
  return
}
