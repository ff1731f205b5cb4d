// A folded weight is written beside the output, and is read from there to be folded again.
// RUN: rm -rf %t && mkdir %t
// RUN: dlcomp-opt %s --fold-constants -o %t/a.mlir
// RUN: sed 's/"dlgraph.neg"(%%arg0)/"dlgraph.neg"(%%0)/' %t/a.mlir > %t/b.mlir
// RUN: %exits 1 dlcomp-opt %t/b.mlir --fold-constants 2> %t/log
// RUN: cp %t/b.mlir %t/b.weights.npz
// RUN: %exits 1 dlcomp-opt %t/b.mlir 2>> %t/log
// RUN: cp %t/a.weights.npz %t/b.weights.npz
// RUN: dlcomp-opt %t/b.mlir --fold-constants >> %t/log
// RUN: filecheck %s < %t/log
// CHECK:      b.mlir:{{.*}} error: weight {{[0-9a-f]+}} is missing
// CHECK:      error: cannot read the weights in {{.*}}b.weights.npz
// CHECK:      "dlgraph.weight"
// CHECK-NEXT: "dlgraph.weight"
// CHECK-NEXT: return

func.func @main(%x: tensor<100xf32>) -> (tensor<100xf32>, tensor<100xf32>) {
  %0 = "dlgraph.iota"() {shape = [100], axis = 0} : () -> tensor<100xi64>
  %1 = "dlgraph.cast"(%0) : (tensor<100xi64>) -> tensor<100xf32>
  %2 = "dlgraph.neg"(%x) : (tensor<100xf32>) -> tensor<100xf32>
  return %1, %2 : tensor<100xf32>, tensor<100xf32>
}
