// RUN: dlcomp-opt %s --convert-to-dltensor --fuse --convert-to-linalg=target=x86-64-v4+avx512_vnni | filecheck %s --check-prefixes=CHECK,VNNI
// RUN: dlcomp-opt %s --convert-to-dltensor --fuse --convert-to-linalg=target=x86-64-v3 | filecheck %s --check-prefixes=CHECK,AVX2
// RUN: dlcomp-opt %s --convert-to-dltensor --fuse --convert-to-linalg=target=aarch64+asimddp | filecheck %s --check-prefixes=CHECK,ARM

// One row needs no path for many: it is quantized, and then the threads stream the panels.
// CHECK-LABEL: func.func private @block_matmul
// CHECK-NOT:   scf.if
// CHECK:       arith.trunci
// CHECK:       scf.forall (%{{.*}}) in (3)
// CHECK:       llvm.intr.prefetch
// VNNI:        vpdpbusd.512
// AVX2:        avx2.pmadd.ub.sw
// ARM:         neon.sdot
// CHECK-NOT:   scf.forall
// CHECK-LABEL: func.func @main
func.func @main(%x: tensor<1x64xf32>, %w: tensor<3x2x576xui8>) -> tensor<1x96xf32> {
  %0 = "dlgraph.block_matmul"(%x, %w) {format = [4, 8, 32, 0, 0, 2], gate = ""} : (tensor<1x64xf32>, tensor<3x2x576xui8>) -> tensor<1x96xf32>
  return %0 : tensor<1x96xf32>
}
