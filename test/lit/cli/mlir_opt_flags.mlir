// RUN: dlcomp-opt %s --cse --canonicalize --simplify --mlir-print-ir-before=cse --mlir-print-ir-after=canonicalize,simplify -o %t 2>&1 | filecheck %s --check-prefix=SOME
// SOME:     IR Dump Before cse
// SOME-NOT: IR Dump After cse
// SOME:     IR Dump After canonicalize
// SOME:     IR Dump After simplify

// RUN: dlcomp-opt %s -p 'builtin.module(func.func(cse,cse))' --mlir-print-ir-after-all --mlir-print-ir-after-change --mlir-print-ir-module-scope --mlir-disable-threading --dump-pass-pipeline -o %t 2>&1 | filecheck %s --check-prefix=CHANGE
// CHANGE:      builtin.module(func.func(cse,cse))
// CHANGE:      IR Dump After cse
// CHANGE-NEXT: module
// CHANGE-NOT:  IR Dump

// RUN: not dlcomp-opt %s --cse --transform-interpreter --mlir-print-ir-after-failure 2>&1 | filecheck %s --check-prefix=FAILURE
// FAILURE-NOT: After cse
// FAILURE:     IR Dump After transform-interpreter Failed

// RUN: rm -rf %t.dumps && dlcomp-opt %s --cse --mlir-print-ir-after-all --mlir-print-ir-tree-dir=%t.dumps -o %t
// RUN: filecheck %s --check-prefix=TEXT < %t.dumps/builtin_module_no-symbol-name/0_cse.mlir
// RUN: dlcomp-opt %s --emit-bytecode -o %t.mlirbc && dlcomp-opt --verify-roundtrip < %t.mlirbc | filecheck %s --check-prefix=TEXT
// TEXT: dense<[1.000000e+00, 2.000000e+00, 3.000000e+00]>

// RUN: dlcomp-opt %s --mlir-elide-elementsattrs-if-larger=2 --mlir-print-debuginfo --mlir-print-local-scope | filecheck %s --check-prefix=ELIDED
// ELIDED: dense_resource<__elided__> : tensor<3xf32> loc("{{.*}}mlir_opt_flags.mlir"

// RUN: dlcomp-opt %s --cse --simplify --mlir-pass-statistics --mlir-timing --mlir-timing-display=list --mlir-output-format=json -o %t 2>&1 | filecheck %s --check-prefix=REPORTS
// REPORTS: (S) 2 num-cse'd
// REPORTS: ops-after
// REPORTS: "name": "cse"

// RUN: dlcomp-opt %s --split-input-file='// cut' --output-split-marker='// joint' | filecheck %s --check-prefix=PARTS
// PARTS: @main
// PARTS: // joint

// RUN: dlcomp-opt %s --transform-interpreter --verify-diagnostics=only-expected
// RUN: not dlcomp-opt %s --transform-interpreter --verify-diagnostics
// RUN: not dlcomp-opt %s --mlir-print-value-users 2>&1 | filecheck %s --check-prefix=UNKNOWN
// UNKNOWN: --mlir-print-value-users is not supported

func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %c = arith.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %0 = arith.addf %x, %c : tensor<3xf32>
  %1 = arith.addf %x, %c : tensor<3xf32>
  %2 = arith.mulf %0, %1 : tensor<3xf32>
  return %2 : tensor<3xf32>
}
// cut
