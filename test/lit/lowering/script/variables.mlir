// RUN: dlcomp-opt %s --promote-variables | filecheck %s

// CHECK-LABEL: @a_loop_carries_what_it_assigns
// CHECK-NOT:   alloca
// CHECK:       %[[TOTAL:.*]] = scf.for {{.*}} iter_args(%[[OLD:.*]] = %cst)
// CHECK:         %[[NEW:.*]] = scf.if {{.*}} -> (f32)
// CHECK:         else
// CHECK-NEXT:      scf.yield %[[OLD]]
// CHECK:         scf.yield %[[NEW]]
// CHECK:       memref.store %[[TOTAL]], %arg1[]
func.func @a_loop_carries_what_it_assigns(%a: memref<8xf32>, %out: memref<f32>) attributes {dlcomp.script} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
  %s = memref.alloca() : memref<f32>
  memref.store %zero, %s[] : memref<f32>
  scf.for %i = %c0 to %c8 step %c1 {
    %x = memref.load %a[%i] : memref<8xf32>
    %positive = arith.cmpf ogt, %x, %zero : f32
    scf.if %positive {
      memref.store %x, %s[] : memref<f32>
    }
  }
  %last = memref.load %s[] : memref<f32>
  memref.store %last, %out[] : memref<f32>
  return
}

// CHECK-LABEL: @what_a_thread_assigns_stays_in_memory
// CHECK:       memref.alloca
func.func @what_a_thread_assigns_stays_in_memory(%x: f32, %out: memref<f32>) attributes {dlcomp.script} {
  %s = memref.alloca() : memref<f32>
  scf.forall (%i) in (1) {
    memref.store %x, %s[] : memref<f32>
  }
  %last = memref.load %s[] : memref<f32>
  memref.store %last, %out[] : memref<f32>
  return
}
