// RUN: %exits 1 dlcomp-opt %s --split-input-file --verify-diagnostics 2>&1 | filecheck %s

// CHECK: unexpected.mlir:5:1: error: unexpected error: custom op 'nonsense' is unknown
// CHECK: unexpected.mlir:5:13: error: expected error "other words" was not produced
nonsense // expected-error {{other words}}

// -----
// CHECK: unexpected.mlir:9:4: error: expected warning "never" was not produced
// expected-warning @below {{never}}
func.func private @fine()

// -----
// CHECK: unexpected.mlir:14:4: error: invalid regex
// expected-error-re {{a{{(}}b}}
