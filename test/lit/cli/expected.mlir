// RUN: dlcomp-opt %s --split-input-file --verify-diagnostics --transform-interpreter

// expected-note @below {{see existing symbol}}
func.func private @twice()
// expected-error-re @+1 {{redefinition of {{sym[a-z]+}} named '{{.*}}'}}
func.func private @twice()

// -----
func.func @misspelt() {
  retrun
  // expected-error @above {{custom op 'retrun' is unknown}}
}

// -----
module attributes {transform.with_named_sequence} { // expected-remark {{here}}
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    transform.debug.emit_remark_at %root, "here" : !transform.any_op
    transform.yield
  }
}
