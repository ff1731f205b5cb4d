// RUN: dlcomp-opt %s --drop-kernel-results | filecheck %s

// CHECK-LABEL: @kernel(%arg0: memref<4xf32>) attributes
// CHECK-NEXT:  return{{$}}
func.func private @kernel(%out: memref<4xf32>) -> memref<4xf32> attributes {dlcomp.kernel} {
  return %out : memref<4xf32>
}

// CHECK-LABEL: @the_destination_stands_for_the_result(
// CHECK-NEXT:  call @kernel(%arg0) {dlcomp.kernel} : (memref<4xf32>) -> ()
// CHECK-NEXT:  return %arg0
func.func @the_destination_stands_for_the_result(%x: memref<4xf32>) -> memref<4xf32> {
  %0 = call @kernel(%x) {dlcomp.kernel} : (memref<4xf32>) -> memref<4xf32>
  return %0 : memref<4xf32>
}

// CHECK-LABEL: @a_model_keeps_a_result_that_is_its_input(%arg0: memref<4xf32>) -> memref<4xf32>
func.func @a_model_keeps_a_result_that_is_its_input(%x: memref<4xf32>) -> memref<4xf32> {
  return %x : memref<4xf32>
}
