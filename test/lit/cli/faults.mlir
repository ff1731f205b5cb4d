// A failure names its pass, and leaves the output file as it was.
// DEFINE: %{opt} = dlcomp-opt %s --load-pass-plugin %S/Inputs/plugin.py -o %t.out
// RUN: echo untouched > %t.out
// RUN: %exits 1 %{opt} --refuse 2> %t
// RUN: %exits 70 %{opt} --swap-forever 2>> %t
// RUN: %exits 70 %{opt} --corrupt 2>> %t
// RUN: %exits 70 %{opt} --raise 2>> %t
// RUN: %exits 70 %{opt} --simplify --abort 2>> %t
// RUN: cat %t %t.out | filecheck %s
// CHECK:      error: this model is refused
// CHECK-NEXT: hint: try another
// CHECK-NEXT: error: pass 'swap-forever': rewriting does not converge; still firing: swap
// CHECK-NEXT: faults.mlir:{{[0-9]+}}:1: error: 'func.func' op entry block must have 0 arguments
// CHECK:      error: pass 'corrupt' left the IR invalid
// CHECK:      KeyError: 'a bug'
// CHECK-NEXT: error: dlcomp-opt failed while running the pass 'raise'
// CHECK:      error: dlcomp-opt crashed (Aborted) while running the pass 'abort'
// CHECK-NEXT: untouched

// RUN: %{opt} --corrupt --verify-each=false
// RUN: filecheck %s --check-prefix=UNVERIFIED < %t.out
// UNVERIFIED: function_type = () -> ()

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.add"(%x, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
