// Flags run in the order given, with one dash or two, and upstream's passes among them.
// RUN: dlcomp-opt --load-pass-plugin %S/Inputs/plugin.py --mark="label=a times=2" < %s \
// RUN:   -symbol-dce -mark='label="b c" loud' --mlir-print-ir-before-all \
// RUN:   --mlir-print-ir-after-all --mlir-timing 2> %t.log | filecheck %s
// CHECK:     module attributes {test.marks = "aaB C"}
// CHECK-NOT: @unused
// CHECK-NOT: loc(

// RUN: filecheck %s --check-prefix=LOG < %t.log
// LOG:      IR Dump Before mark{label=a times=2}
// LOG-NEXT: module {
// LOG:      IR Dump After mark
// LOG:      @unused
// LOG:      IR Dump After symbol-dce
// LOG-NOT:  @unused
// LOG:      Execution time report
// LOG:      %)  symbol-dce

// RUN: dlcomp-opt %s --mlir-print-debuginfo --mlir-print-op-generic -o %t.mlir
// RUN: filecheck %s --check-prefix=PRINT < %t.mlir
// PRINT: "func.return"
// PRINT: flags.mlir":{{[0-9]+}}:8)

// RUN: dlcomp-opt --help --load-pass-plugin=%S/Inputs/plugin.py | filecheck %s --check-prefix=HELP
// HELP:      --split-input-file
// HELP:      --graph-cse Reuses
// HELP:      --mark Appends a label
// HELP-NEXT: label=marked

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "dlgraph.add"(%x, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
func.func private @unused()
