// RUN: %exits 2 dlcomp-opt %s --simplfy 2> %t
// RUN: %exits 2 dlcomp-opt %s --reorder-contractions=floats=maybe 2>> %t
// RUN: %exits 2 dlcomp-opt %s --cse=bogus=1 2>> %t
// RUN: %exits 2 dlcomp-opt %s --pass-pipeline=cse 2>> %t
// RUN: %exits 2 dlcomp-opt %s --verify-each=perhaps 2>> %t
// RUN: %exits 2 dlcomp-opt %s --from dlgraph 2>> %t
// RUN: %exits 1 dlcomp-opt %t.absent 2>> %t
// RUN: %exits 1 dlcomp-opt %s -o %t.absent/out.mlir 2>> %t
// RUN: filecheck %s < %t
// CHECK:      error: there is no pass named 'simplfy'
// CHECK-NEXT: hint: did you mean 'simplify'?
// CHECK-NEXT: error: option 'floats' of pass 'reorder-contractions' takes bool values, not 'maybe'
// CHECK-NEXT: error: cannot run 'cse{bogus=1}': no such option bogus
// CHECK-NEXT: error: the pass pipeline must be wrapped in 'builtin.module(...)'
// CHECK:      error: --verify-each takes true or false
// CHECK:      error: --from and --target need --to
// CHECK-NEXT: error: cannot read {{.*}}.absent: No such file
// CHECK-NEXT: error: cannot write {{.*}}out.mlir: No such file
