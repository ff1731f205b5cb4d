// A walk passes over what has been erased since it began.
// RUN: dlcomp-opt %s --load-pass-plugin %S/Inputs/plugin.py --erase-unused | filecheck %s
// CHECK:      // scf.if
// CHECK-NEXT: // func.return
// CHECK:      arith.cmpi
// CHECK-NEXT: return

// Where MLIR would abort, there is an error.
// RUN: %exits 70 dlcomp-opt %s --load-pass-plugin %S/Inputs/plugin.py --erase-used 2> %t
// RUN: filecheck %s --check-prefix=USED < %t
// USED: pass 'erase-used': cannot erase dlgraph.exp: its results are still used

func.func @main(%x: tensor<3xf32>, %flag: tensor<i1>) -> tensor<3xf32> {
  %0 = "dlgraph.exp"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  %1 = "dlgraph.item"(%flag) : (tensor<i1>) -> index
  %c0 = arith.constant 0 : index
  %2 = arith.cmpi ne, %1, %c0 : index
  %3 = scf.if %2 -> tensor<3xf32> {
    %4 = "dlgraph.sin"(%0) : (tensor<3xf32>) -> tensor<3xf32>
    scf.yield %4 : tensor<3xf32>
  } else {
    scf.yield %x : tensor<3xf32>
  }
  return %0 : tensor<3xf32>
}
