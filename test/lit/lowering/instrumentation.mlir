// RUN: dlcomp-opt %s --note-kernels --note-kernels --canonicalize | filecheck %s

func.func private @product(%a: memref<2x?x4xf32>, %b: memref<2x4x5xf32>, %out: memref<2x?x5xf32>) attributes {dlcomp.kernel} {
  linalg.batch_matmul ins(%a, %b : memref<2x?x4xf32>, memref<2x4x5xf32>) outs(%out : memref<2x?x5xf32>)
  return
}
func.func private @no_kernel()

// The buffer is subject 1: its offset and bytes. The call is subject 0: its operations and bytes.
// Running the pass again adds nothing, and other calls and views are not noted.
// CHECK-LABEL: @main(
// CHECK:       memref.view %arg0
// CHECK-NEXT:  memref.cast
// CHECK-NEXT:  call @dlcomp_note(%c1)
// CHECK-NEXT:  call @dlcomp_note(%c64)
// CHECK-NEXT:  call @dlcomp_note(%c120)
// CHECK-NEXT:  memref.view
// CHECK-NEXT:  memref.cast
// CHECK-NEXT:  call @dlcomp_note(%c1)
// CHECK-NEXT:  call @dlcomp_note(%c0)
// CHECK-NEXT:  call @dlcomp_note(%c240)
// CHECK-NEXT:  call @dlcomp_note(%c376)
// CHECK-NEXT:  call @product
// CHECK-NEXT:  call @dlcomp_note(%c0)
// CHECK-NEXT:  call @no_kernel
// CHECK-NEXT:  return
func.func @main(%bytes: memref<96xi8>, %b: memref<2x4x5xf32>) {
  %rows = arith.constant 3 : index
  %start = arith.constant 0 : index
  %offset = arith.constant 64 : index
  %workspace = memref.alloc() {dlcomp.workspace} : memref<256xi8>
  %a = memref.view %bytes[%start][%rows] : memref<96xi8> to memref<2x?x4xf32>
  %out = memref.view %workspace[%offset][%rows] : memref<256xi8> to memref<2x?x5xf32>
  func.call @product(%a, %b, %out) {dlcomp.kernel} : (memref<2x?x4xf32>, memref<2x4x5xf32>, memref<2x?x5xf32>) -> ()
  func.call @no_kernel() : () -> ()
  return
}
