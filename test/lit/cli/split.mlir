// A part that fails does not stop the others, and its error has the line of the whole file.
// RUN: %exits 1 dlcomp-opt %s --split-input-file > %t.out 2> %t.log
// RUN: cat %t.log %t.out | filecheck %s --strict-whitespace
func.func private @first()

// -----
func.func @second(%x: tensor<4xi32>) {
  %0 = "dlgraph.exp"(%x) : (tensor<4xi32>) -> tensor<4xi32>
  return
}
// CHECK:      split.mlir:8:8: error: dlgraph.exp: not defined on int32
// CHECK-NEXT: %0 = "dlgraph.exp"(%x)
// CHECK-NEXT: {{^ {7}\^$}}

// -----
"other.op"() : () -> ()
// CHECK-NEXT: split.mlir:16:11: error: {{.*}}unregistered dialect

// -----
func.func private @last()
// CHECK:          @first
// CHECK-COUNT-3:  {{^// -+$}}
// CHECK:          @last

// RUN: echo '"other.op"() : () -> ()' | dlcomp-opt --allow-unregistered-dialect | grep other.op
