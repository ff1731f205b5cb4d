// RUN: dlcomp-opt %s --plan-memory | filecheck %s

// CHECK-LABEL: @buffers_share_once_they_are_dead(
// CHECK:       memref.alloc() {dlcomp.workspace} : memref<512xi8>
// CHECK-NEXT:  memref.view %alloc[%[[LOW:.*]]][]
// CHECK:       memref.view %alloc[%c256][]
// CHECK:       memref.view %alloc[%[[LOW]]][]
func.func @buffers_share_once_they_are_dead(%x: memref<50xf32>, %out: memref<50xf32>) {
  %a = memref.alloc() : memref<50xf32>
  memref.copy %x, %a : memref<50xf32> to memref<50xf32>
  %b = memref.alloc() : memref<50xf32>
  memref.copy %a, %b : memref<50xf32> to memref<50xf32>
  %c = memref.alloc() : memref<50xf32>
  memref.copy %b, %c : memref<50xf32> to memref<50xf32>
  memref.copy %c, %out : memref<50xf32> to memref<50xf32>
  return
}

// CHECK-LABEL: @use_in_a_loop_lasts_through_it(
// CHECK:       {dlcomp.workspace} : memref<128xi8>
func.func @use_in_a_loop_lasts_through_it(%x: memref<f32>, %n: index) {
  %a = memref.alloc() : memref<f32>
  memref.copy %x, %a : memref<f32> to memref<f32>
  scf.for %i = %n to %n step %n {
    memref.copy %a, %x : memref<f32> to memref<f32>
    %b = memref.alloc() : memref<f32>
    memref.copy %x, %b : memref<f32> to memref<f32>
  }
  return
}

// CHECK-LABEL: @result_of_a_branch_lives_on(
// CHECK:       {dlcomp.workspace} : memref<128xi8>
// CHECK-NOT:   memref.alloc
// CHECK:       return
func.func @result_of_a_branch_lives_on(%x: memref<f32>, %flag: i1) {
  %chosen = scf.if %flag -> memref<f32> {
    %a = memref.alloc() : memref<f32>
    memref.copy %x, %a : memref<f32> to memref<f32>
    scf.yield %a : memref<f32>
  } else {
    scf.yield %x : memref<f32>
  }
  %b = memref.alloc() : memref<f32>
  memref.copy %chosen, %b : memref<f32> to memref<f32>
  return
}

// CHECK-LABEL: @dynamic_offsets_are_computed_on_entry(
// CHECK:       %[[BYTES:.*]] = "dltensor.measure"(%{{.*}}) {shape = ["?"], width = 4 : i64}
// CHECK:       %[[ROOM:.*]] = arith.maxsi %[[BYTES]]
// CHECK:       %[[TOTAL:.*]] = arith.muli %[[ROOM]], %c2
// CHECK-NEXT:  %[[ALL:.*]] = memref.alloc(%[[TOTAL]]) {dlcomp.workspace}
// CHECK:       "dlgraph.check"{{.*}}out of memory
// CHECK:       memref.view %[[ALL]][%[[ROOM]]]
func.func @dynamic_offsets_are_computed_on_entry(%x: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  %a = memref.alloc(%n) : memref<?xf32>
  memref.copy %x, %a : memref<?xf32> to memref<?xf32>
  %m = memref.dim %a, %c0 : memref<?xf32>
  %b = memref.alloc(%m) : memref<?xf32>
  memref.copy %a, %b : memref<?xf32> to memref<?xf32>
  return
}

// CHECK-LABEL: @output_is_not_planned(
// CHECK-NOT:   dlcomp.workspace
// CHECK:       return
func.func @output_is_not_planned(%x: memref<4xf32>) -> memref<?xf32> {
  %a = memref.alloc() : memref<4xf32>
  memref.copy %x, %a : memref<4xf32> to memref<4xf32>
  %b = memref.cast %a : memref<4xf32> to memref<?xf32>
  return %b : memref<?xf32>
}

// CHECK-LABEL: @size_from_data_is_not_planned(
// CHECK-NOT:   dlcomp.workspace
// CHECK:       return
func.func @size_from_data_is_not_planned(%x: memref<?xf32>, %size: memref<index>) {
  %n = memref.load %size[] : memref<index>
  %a = memref.alloc(%n) : memref<?xf32>
  memref.copy %x, %a : memref<?xf32> to memref<?xf32>
  return
}

// CHECK-LABEL: @a_huge_buffer_is_freed_early_where_inputs_are_donated(
// CHECK-NOT:   dlcomp.workspace
// CHECK:       memref.alloc() : memref<9000000xf32>
func.func @a_huge_buffer_is_freed_early_where_inputs_are_donated(%x: memref<9000000xf32> {dlcomp.donated}, %out: memref<9000000xf32>) {
  %a = memref.alloc() : memref<9000000xf32>
  memref.copy %x, %a : memref<9000000xf32> to memref<9000000xf32>
  memref.copy %a, %out : memref<9000000xf32> to memref<9000000xf32>
  return
}

// CHECK-LABEL: @and_elsewhere_is_planned(
// CHECK:       dlcomp.workspace
func.func @and_elsewhere_is_planned(%x: memref<9000000xf32>, %out: memref<9000000xf32>) {
  %a = memref.alloc() : memref<9000000xf32>
  memref.copy %x, %a : memref<9000000xf32> to memref<9000000xf32>
  memref.copy %a, %out : memref<9000000xf32> to memref<9000000xf32>
  return
}
