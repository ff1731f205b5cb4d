// RUN: dlcomp-opt %s --load-pass-plugin=%S/Inputs/kernels.py --fill-in-kernels --apply-schedules \
// RUN:   --split-input-file --verify-diagnostics

// expected-error @below {{cannot apply Unroll(loop='z'): there is no loop 'z'; there are ['i', 'j']}}
func.func private @kernel() attributes {like = @negate, dlcomp.schedule =
  [[{do = "unroll", loop = "z"}]]}

// -----
// expected-error @below {{is not a list of lists of steps: split, balance}}
func.func private @kernel() attributes {like = @negate, dlcomp.schedule =
  [[{do = "skew", loop = "i"}]]}

// -----
// expected-error @below {{is not a list of lists of steps}}
func.func private @kernel() attributes {like = @negate, dlcomp.schedule =
  [[{do = "split", loop = "i"}]]}

// -----
// expected-error @below {{the schedule must have 2 lists of steps}}
func.func private @kernel() attributes {like = @negate_then_abs, dlcomp.schedule =
  [[]]}

// -----
// expected-error @below {{'single' must begin a second list, for a kernel of one part}}
func.func private @kernel() attributes {like = @negate_any, dlcomp.schedule =
  [[{do = "single", loops = ["i"]}]]}

// -----
// expected-error @below {{'k' must be a shared loop that depends on no other}}
func.func private @kernel() attributes {like = @product, dlcomp.schedule =
  [[], [{do = "single", loops = ["k"]}]]}

// -----
// expected-error @below {{the factor must be positive}}
func.func private @kernel() attributes {like = @negate, dlcomp.schedule =
  [[{do = "split", loop = "i", factor = 0, inner = "inner"}]]}

// -----
// expected-error @below {{there is a loop 'j'}}
func.func private @kernel() attributes {like = @negate, dlcomp.schedule =
  [[{do = "split", loop = "i", factor = 2, inner = "j"}]]}

// -----
// expected-error @below {{loop 'j' is already unrolled}}
func.func private @kernel() attributes {like = @negate, dlcomp.schedule =
  [[{do = "unroll", loop = "j"}, {do = "split", loop = "j", factor = 2, inner = "inner"}]]}

// -----
// expected-error @below {{the loops must be adjacent}}
func.func private @kernel() attributes {like = @negate, dlcomp.schedule =
  [[{do = "fuse", loop = "j", inner = "i"}]]}

// -----
// expected-error @below {{the loops must be of one kind}}
func.func private @kernel() attributes {like = @product, dlcomp.schedule =
  [[{do = "fuse", loop = "j", inner = "k"}]]}

// -----
// expected-error @below {{the extents must not vary}}
func.func private @kernel() attributes {like = @negate, dlcomp.schedule =
  [[{do = "split", loop = "i", factor = 4, inner = "inner"}, {do = "fuse", loop = "inner", inner = "j"}]]}

// -----
// expected-error @below {{a loop is named twice}}
func.func private @kernel() attributes {like = @negate, dlcomp.schedule =
  [[{do = "reorder", loops = ["i", "i"]}]]}

// -----
// expected-error @below {{shared loops must stay outside the others}}
func.func private @kernel() attributes {like = @product, dlcomp.schedule =
  [[{do = "reorder", loops = ["k", "j"]}]]}

// -----
// expected-error @below {{loop 'inner' must stay inside a plain 'i'}}
func.func private @kernel() attributes {like = @negate, dlcomp.schedule =
  [[{do = "split", loop = "i", factor = 4, inner = "inner"}, {do = "reorder", loops = ["inner", "i"]}]]}

// -----
// expected-error @below {{the iterations of 'k' depend on each other}}
func.func private @kernel() attributes {like = @product, dlcomp.schedule =
  [[{do = "parallel", loops = ["k"]}]]}

// -----
// expected-error @below {{parallel loops must be outermost}}
func.func private @kernel() attributes {like = @negate, dlcomp.schedule =
  [[{do = "parallel", loops = ["j"]}]]}

// -----
// expected-error @below {{a tile innermost}}
func.func private @kernel() attributes {like = @negate, dlcomp.schedule =
  [[{do = "unroll", loop = "i"}]]}

// -----
// expected-error @below {{loop 'j' must have a small static extent; split it first}}
func.func private @kernel() attributes {like = @negate_any, dlcomp.schedule =
  [[{do = "unroll", loop = "j"}]]}

// -----
// expected-error @below {{lanes must be positive}}
func.func private @kernel() attributes {like = @negate, dlcomp.schedule =
  [[{do = "vectorize", loop = "j", lanes = 0}]]}

// -----
// expected-error @below {{a stage can have only one vector loop}}
func.func private @kernel() attributes {like = @product, dlcomp.schedule =
  [[{do = "vectorize", loop = "j", lanes = 4}, {do = "vectorize", loop = "k", lanes = 4}]]}

// -----
// expected-error @below {{'k' is not a loop over the output}}
func.func private @kernel() attributes {like = @product, dlcomp.schedule =
  [[{do = "tensorize", rows = ["k"], columns = "j", lanes = 4}]]}

// -----
// expected-error @below {{'i' must be a loop of the kernel's only reduction}}
func.func private @kernel() attributes {like = @product, dlcomp.schedule =
  [[{do = "spill", loop = "i"}]]}

// -----
// expected-error @below {{there already is an outermost loop}}
func.func private @kernel() attributes {like = @product, dlcomp.schedule =
  [[{do = "split", loop = "k", factor = 4, inner = "block"}, {do = "spill", loop = "k"}, {do = "spill", loop = "block"}]]}

// -----
// expected-error @below {{its extent must be static}}
func.func private @kernel() attributes {like = @product, dlcomp.schedule =
  [[{do = "split", loop = "k", factor = 5, inner = "block"}, {do = "spill", loop = "block"}]]}

// -----
// expected-error @below {{with K blocking, accumulators cannot have lanes along the sum}}
func.func private @kernel() attributes {like = @product, dlcomp.schedule =
  [[{do = "split", loop = "k", factor = 4, inner = "block"}, {do = "spill", loop = "k"}, {do = "vectorize", loop = "block", lanes = 4}]]}

// -----
// expected-error @below {{there is no argument 3}}
func.func private @kernel() attributes {like = @product, dlcomp.schedule =
  [[{do = "prefetch", argument = 3, loop = "i"}]]}

// -----
// expected-error @below {{parts exchange values across these loops}}
func.func private @kernel() attributes {like = @negate_then_transpose, dlcomp.schedule =
  [[{do = "band", loops = ["i"], rows = 1}], [{do = "band", loops = ["i"], rows = 1}]]}

// -----
// expected-error @below {{all parts must begin with one 'band'}}
func.func private @kernel() attributes {like = @negate_then_abs, dlcomp.schedule =
  [[{do = "band", loops = ["i"], rows = 1}], [{do = "split", loop = "j", factor = 2, inner = "k"}]]}

// -----
// expected-error @below {{the band must be equally large in all parts}}
func.func private @kernel() attributes {like = @negate_then_abs, dlcomp.schedule =
  [[{do = "band", loops = ["i"], rows = 1}], [{do = "band", loops = ["i"], rows = 2}]]}

// -----
// expected-error @below {{fused loops must be the only parallel ones}}
func.func private @kernel() attributes {like = @negate_then_abs, dlcomp.schedule =
  [[{do = "band", loops = ["i"], rows = 1}, {do = "parallel", loops = ["j"]}], [{do = "band", loops = ["i"], rows = 1}]]}

// -----
// expected-error @below {{'j' does not sum the products of two such packed operands}}
func.func private @kernel() attributes {like = @negate, dlcomp.schedule =
  [[{do = "dot", loop = "j", instruction = "pmaddwd"}]]}

// -----
// expected-error @below {{is not a list of lists of steps}}
func.func private @kernel() attributes {like = @negate, dlcomp.schedule =
  [[{do = "split", loop = "i", factor = "4", inner = "inner"}]]}

// -----
// expected-error @below {{it must follow the 'band' of an attention that has a mask}}
func.func private @kernel() attributes {like = @product, dlcomp.schedule =
  [[{do = "band", loops = ["i"], rows = 2}, {do = "skip", block = 8}]]}

// -----
// expected-error @below {{it needs a tile of a float matmul}}
func.func private @kernel() attributes {like = @product, dlcomp.schedule = [[{do = "pack"}]]}
