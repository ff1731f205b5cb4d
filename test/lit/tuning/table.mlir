// RUN: dlcomp-opt %s --convert-to-runtime --call-through-table --call-through-table | filecheck %s

// The kernel is gone, and its calls are not. The runtime's stay direct. A second run adds no input.
// CHECK:       dlcomp.manifest = {{.*}}dlcomp.kernels{{.*}}shape\22: [2]
// CHECK-NOT:   @kernel
// CHECK:       call @dlcomp_rt_weights
// CHECK-COUNT-2: call_indirect
func.func private @kernel(%x: memref<4xf32>) attributes {dlcomp.kernel} {
  return
}
func.func @main(%x: memref<4xf32>) {
  func.call @kernel(%x) {dlcomp.kernel} : (memref<4xf32>) -> ()
  func.call @kernel(%x) {dlcomp.kernel} : (memref<4xf32>) -> ()
  return
}
