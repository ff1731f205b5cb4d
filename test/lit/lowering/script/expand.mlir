// RUN: dlcomp-opt %s --expand-scripts | filecheck %s

// CHECK-LABEL: @buffers
// CHECK-DAG:   memref.alloca() {alignment = 64 : i64} : memref<4xf32>
// CHECK-DAG:   %[[SHARED:.*]] = memref.alloc({{.*}}) {dlcomp.scratch}
// CHECK:       memref.view %[[SHARED]]{{.*}} to memref<?xf32>
// CHECK:       llvm.intr.memset
// CHECK-NOT:   scf.for {{%}}
// CHECK:       scf.forall
// CHECK-NEXT:    %[[OWN:.*]] = memref.alloc({{.*}}) {dlcomp.scratch}
// CHECK-NEXT:    memref.view %[[OWN]]{{.*}} to memref<9999xf32>
func.func @buffers(%n: index) attributes {dlcomp.script} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %small = memref.alloc() : memref<4xf32>
  %open = memref.alloc(%n) : memref<?xf32>
  scf.for %i = %c0 to %n step %c1 {
    memref.store %zero, %open[%i] : memref<?xf32>
  } {dlcomp.clears}
  scf.forall (%i) in (2) {
    %large = memref.alloc() : memref<9999xf32>
  }
  return
}

// CHECK-LABEL: @the_first_report_wins
// CHECK:       memref.atomic_rmw ori
// CHECK:       scf.if
// CHECK:         memref.store {{.*}}, %arg2[]
func.func @the_first_report_wins(
    %n: index, %site: memref<i64> {dlcomp.name = "fault.site"},
    %value: memref<i64> {dlcomp.name = "fault.value"}, %limit: memref<i64> {dlcomp.name = "fault.limit"}
) attributes {dlcomp.script} {
  "dlgraph.report"(%n) {site = 1, values = ["?"]} : (index) -> ()
  return
}

// CHECK-LABEL: @no_script
// CHECK-NEXT:  memref.alloc() : memref<4xf32>
func.func @no_script() {
  %small = memref.alloc() : memref<4xf32>
  return
}
