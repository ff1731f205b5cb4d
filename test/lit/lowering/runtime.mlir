// RUN: dlcomp-opt %s --split-input-file --convert-to-runtime | filecheck %s

// CHECK-LABEL: func.func @dlcomp_main(%arg0: !llvm.ptr, %arg1: !llvm.ptr) {
// CHECK:       call @dlcomp_rt_workspace
// CHECK-NOT:   call @dlcomp_rt_{{alloc|release}}
// CHECK:       return
func.func @workspace_is_not_counted(%x: memref<4xi8>) {
  %0 = memref.alloc() {dlcomp.workspace} : memref<4xi8>
  memref.copy %x, %0 : memref<4xi8> to memref<4xi8>
  return
}

// -----
// CHECK-LABEL: @dlcomp_main(
// CHECK-COUNT-2: call @dlcomp_rt_alloc
// CHECK:       call @dlcomp_rt_copy
// CHECK:       call @dlcomp_rt_release
// CHECK-NOT:   call @dlcomp_rt_release
// CHECK:       call @dlcomp_rt_output
func.func @block_is_released_after_its_last_use_unless_returned() -> memref<4xf32> {
  %0 = memref.alloc() : memref<4xf32>
  %1 = memref.alloc() : memref<4xf32>
  memref.copy %0, %1 : memref<4xf32> to memref<4xf32>
  return %1 : memref<4xf32>
}

// -----
// CHECK-LABEL: @dlcomp_main(
// CHECK-NOT:   call @dlcomp_rt_done_with
// CHECK-COUNT-2: call @dlcomp_rt_copy
// CHECK:       call @dlcomp_rt_done_with
// CHECK-COUNT-2: call @dlcomp_rt_copy
// CHECK-NOT:   call @dlcomp_rt_done_with
func.func @donated_input_goes_back_after_its_last_view_unless_returned(
    %x: memref<4xf32> {dlcomp.donated}, %returned: memref<4xf32> {dlcomp.donated}, %kept: memref<4xf32>
) -> memref<4xf32> {
  %0 = memref.alloc() : memref<4xf32>
  %view = memref.cast %x : memref<4xf32> to memref<?xf32>
  memref.copy %x, %0 : memref<4xf32> to memref<4xf32>
  memref.copy %view, %0 : memref<?xf32> to memref<4xf32>
  memref.copy %returned, %0 : memref<4xf32> to memref<4xf32>
  memref.copy %kept, %0 : memref<4xf32> to memref<4xf32>
  return %returned : memref<4xf32>
}

// -----
// CHECK:       dlcomp.manifest = {{.*}}message\22: \22there are {} rows
// CHECK-LABEL: @dlcomp_main(
// CHECK:       scf.if
// CHECK:       call @dlcomp_rt_fail
func.func @check_becomes_a_site(%x: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  "dlgraph.check"(%n, %n) {conditions = ["?"], message = "there are {} rows", values = ["?"]} : (index, index) -> ()
  return
}

// -----
// CHECK-LABEL: @buffers_are_passed_as_data_and_dynamic_sizes(
// CHECK-SAME:  %arg0: !llvm.ptr, %arg1: i64, %arg2: i64, %arg3: !llvm.ptr, %arg4: !llvm.ptr)
func.func private @buffers_are_passed_as_data_and_dynamic_sizes(%x: memref<?x4x?xf32>, %out: memref<4xf32>) attributes {dlcomp.kernel} {
  return
}

// -----
// CHECK-LABEL: func.func private @kernel_task0(
// CHECK:       scf.for %{{.*}} = %arg1 to %arg2
// CHECK:       memref.store
// CHECK-LABEL: func.func private @kernel(
// CHECK-NOT:   scf.forall
// CHECK:       call @dlcomp_rt_parallel
func.func private @kernel(%out: memref<8xf32>) attributes {dlcomp.kernel} {
  %zero = arith.constant 0.0 : f32
  scf.forall (%i) in (8) {
    memref.store %zero, %out[%i] : memref<8xf32>
  }
  return
}

// CHECK-LABEL: @dlcomp_main(
// CHECK:       scf.for
// CHECK-NEXT:  call @dlcomp_rt_poll
// CHECK:       call @kernel(%{{.*}}, %arg0) : (!llvm.ptr, !llvm.ptr) -> ()
func.func @loops_can_be_interrupted(%x: memref<8xf32>) {
  %c1 = arith.constant 1 : index
  scf.for %i = %c1 to %c1 step %c1 {
    func.call @kernel(%x) {dlcomp.kernel} : (memref<8xf32>) -> ()
  }
  return
}

// -----
// CHECK-LABEL: func.func private @gap_precedes_each_threads_scratch_task0(
// CHECK:       %[[GAP:.*]] = arith.constant 262144
// CHECK:       %[[STRIDE:.*]] = arith.addi %{{.*}}, %[[GAP]]
// CHECK:       %[[START:.*]] = arith.muli %arg3, %[[STRIDE]]
// CHECK:       %[[OFFSET:.*]] = arith.addi %[[START]],
// CHECK:       memref.view %{{.*}}[%[[OFFSET]]]
// CHECK-LABEL: func.func private @gap_precedes_each_threads_scratch(
// CHECK:       arith.constant 262144
// CHECK:       call @dlcomp_rt_scratch
func.func private @gap_precedes_each_threads_scratch() attributes {dlcomp.kernel} {
  %size = arith.constant 64 : index
  %zero = arith.constant 0 : i8
  scf.forall (%i) in (8) {
    %own = memref.alloc(%size) {dlcomp.scratch} : memref<?xi8>
    memref.store %zero, %own[%i] : memref<?xi8>
  }
  return
}

// -----
// CHECK-LABEL: func.func private @one_thread_has_its_part_past_the_shared_one(
// CHECK:       %[[BLOCK:.*]] = call @dlcomp_rt_scratch
// CHECK:       llvm.getelementptr %[[BLOCK]]
// CHECK-NOT:   call @dlcomp_rt_scratch
// CHECK:       return
func.func private @one_thread_has_its_part_past_the_shared_one() attributes {dlcomp.kernel} {
  %size = arith.constant 64 : index
  %first = arith.constant 0 : index
  %shared = memref.alloc(%size) {dlcomp.scratch} : memref<?xi8>
  %own = memref.alloc(%size) {dlcomp.scratch} : memref<?xi8>
  %byte = memref.load %shared[%first] : memref<?xi8>
  memref.store %byte, %own[%first] : memref<?xi8>
  return
}
