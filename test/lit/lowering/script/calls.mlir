// RUN: dlcomp-opt %s --convert-to-linalg | filecheck %s
// RUN: dlcomp-opt %s --to=dltensor | filecheck %s --check-prefix=SEALED

// CHECK-NOT:   @unused
// CHECK:       func.func private @twice({{.*}}dlcomp.role = "in"{{.*}}dlcomp.role = "inout"{{.*}}dlcomp.kernel
// CHECK-LABEL: @main
// CHECK:       %[[IN:.*]] = bufferization.to_buffer %arg0 read_only
// CHECK-NEXT:  %[[OUT:.*]] = memref.alloc
// CHECK-NEXT:  call @twice(%[[IN]], %[[OUT]]) {dlcomp.kernel}
// CHECK-NEXT:  bufferization.to_tensor %[[OUT]] restrict writable

// The passes over the model have neither merged nor removed anything in the script.
// SEALED-COUNT-3: arith.addf
func.func private @unused() attributes {dlcomp.script} {
  return
}
func.func private @twice(%a: memref<f32>, %c: memref<f32>) attributes {dlcomp.script} {
  %x = memref.load %a[] : memref<f32>
  %dead = arith.addf %x, %x : f32
  %same = arith.addf %x, %x : f32
  %y = arith.addf %same, %x : f32
  memref.store %y, %c[] : memref<f32>
  return
}
func.func private @twice.call(tensor<f32>, tensor<f32>) -> tensor<f32> attributes {dlcomp.script}
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %out = "dltensor.empty"() {shape = []} : () -> tensor<f32>
  %y = call @twice.call(%x, %out) {dlcomp.script = @twice, dlcomp.written = array<i64: 1>} : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
