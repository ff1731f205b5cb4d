// RUN: dlcomp-opt %s --map-to-grid --place-barriers --place-barriers | filecheck %s

// A read waits for the writes before it, and the next turn's write for the reads.
// CHECK-LABEL: @through_shared_memory
// CHECK:       gpu.launch
// CHECK:       memref.alloc() {alignment = 16 : i64} : memref<32xf32, #gpu.address_space<workgroup>>
// CHECK:       gpu.block_id y
// CHECK:       scf.for
// CHECK-NOT:   memref.store
// CHECK:       gpu.barrier
// CHECK-NEXT:  scf.for
// CHECK:       memref.store
// CHECK:       gpu.barrier
// CHECK-NEXT:  scf.for
// CHECK-NOT:   gpu.barrier
func.func private @through_shared_memory(%a: memref<8x32xf32>, %out: memref<8x32xf32>) attributes {dlcomp.kernel, dlcomp.script} {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %8 = arith.constant 8 : index
  %32 = arith.constant 32 : index
  scf.for %i = %0 to %8 step %1 {
    %row = memref.alloc() : memref<32xf32>
    scf.for %t = %0 to %32 step %1 {
      %x = memref.load %a[%i, %t] : memref<8x32xf32>
      memref.store %x, %row[%t] : memref<32xf32>
    } {dlcomp.mode = "threadIdx.x"}
    scf.for %t = %0 to %32 step %1 {
      %x = memref.load %row[%i] : memref<32xf32>
      memref.store %x, %out[%i, %t] : memref<8x32xf32>
    } {dlcomp.mode = "threadIdx.x"}
  } {dlcomp.mode = "blockIdx.y"}
  return
}

// CHECK-LABEL: @threads_that_keep_apart_need_none
// CHECK:       gpu.launch
// CHECK:       memref.alloca() : memref<2xf32>
// CHECK-NOT:   gpu.barrier
func.func private @threads_that_keep_apart_need_none(%a: memref<?xf32>, %n: index) attributes {dlcomp.kernel, dlcomp.script} {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  scf.for %t = %0 to %n step %1 {
    %own = memref.alloc() : memref<2xf32>
    %x = memref.load %a[%t] : memref<?xf32>
    memref.store %x, %own[%1] : memref<2xf32>
    %y = memref.load %own[%1] : memref<2xf32>
    memref.store %y, %a[%t] : memref<?xf32>
  } {dlcomp.mode = "parallel"}
  return
}

// A loop that carries a value is run by one thread, whatever it is marked.
// CHECK-LABEL: @a_sum_is_not_divided
// CHECK:       gpu.launch
// CHECK-NOT:   gpu.thread_id
func.func private @a_sum_is_not_divided(%a: memref<?xf32>, %n: index, %start: f32, %out: memref<f32>) attributes {dlcomp.kernel, dlcomp.script} {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %sum = scf.for %t = %0 to %n step %1 iter_args(%total = %start) -> f32 {
    %x = memref.load %a[%t] : memref<?xf32>
    %next = arith.addf %total, %x : f32
    scf.yield %next : f32
  } {dlcomp.mode = "threadIdx.x"}
  memref.store %sum, %out[] : memref<f32>
  return
}
