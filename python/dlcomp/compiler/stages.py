"""The passes of a compile, by the stage that they lead to, and the options that turn them on."""

from collections.abc import Callable

from dlcomp.compiler.options import Options

PIPELINES = {
    "dlgraph": [
        "raise-to-dlgraph",
        "inline-calls",
        "drop-gradient-marks",
        "decompose-several-results",
        "check-state",
        "use-unsigned-activations",
        "keep-quantized",
        "use-integer-products",
        "use-lookup-tables",
        "simplify-requantization",
        "graph-cse",
        "fold-constants",
        "simplify-control-flow",
        "simplify",
        "graph-cse",
        "gather-known-scatters",
        "recognise-composites",
        "expand-roots",
        "use-value-ranges",
        "normalise-by-channel",
        "sink-views",
        "graph-cse",
        "compute-only-what-is-read",
        "reorder-contractions{floats=false}",
        "simplify",
        "fold-constants",
        "fold-into-weights",
        "clear-denormal-weights",
        "hoist-invariants",
        "graph-cse",
    ],
    "dltensor": [
        "merge-siblings",
        "split-atrous-convolutions",
        "use-blas",
        "use-img2col",
        "convert-to-dltensor",
        "use-winograd",
        "use-bfloat16",
        "assign-layouts",
        "fold-constants",
        "keep-half-operands",
        "separate-pooling",
        "graph-cse",
        "graph-dce",
        "recognise-attention",
        "find-visible-keys",
        "graph-cse",
        "band-pointwise",
        "pack-late",
        "pad-in-place",
        "store-tangled-views",
        "fuse",
        "finish-results-early",
    ],
    "linalg": ["drop-barriers", "convert-to-linalg"],
    "memref": [
        "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops"
        " function-boundary-type-conversion=identity-layout-map use-encoding-for-memory-space}",
        "drop-kernel-results",
        "expose-copies",
        "separate-loop-buffers",
        "elide-copies",
        "write-back-state",
        "reuse-in-place",
        "hoist-loop-buffers",
        "elide-copies",
        "plan-memory",
        "use-tuned-schedules",
        "choose-schedules",
    ],
    "llvm": [
        "merge-memory-spaces",
        "approximate-math",
        "apply-schedules",
        "expand-scripts",
        "approximate-libm",
        "expand-half-conversions",
        "superoptimize",
        "call-cblas",
        "convert-linalg-to-loops",
        "convert-to-runtime",
        "convert-math-to-llvm{approximate-log1p=false}",
        "convert-math-to-libm",
        "lower-affine",
        "arith-expand",
        "convert-scf-to-cf{allow-pattern-rollback=false}",
        "return-on-assert",
        "convert-vector-to-llvm",
        "convert-to-llvm",
        "reconcile-unrealized-casts",
    ],
}

ENABLED_BY: dict[str, Callable[[Options], object]] = {
    "use-blas": lambda options: options.blas,
    "use-winograd": lambda options: options.winograd,
    "use-bfloat16": lambda options: options.precision == "bf16",
    "superoptimize": lambda options: options.superopt,
    "call-cblas": lambda options: options.blas,
}
PASS_OPTIONS = {
    "use-winograd": "target={0.target} precision={0.precision}",
    "superoptimize": "target={0.target} seconds={0.superopt}",
}
"""Formats of the `Options`. Any other pass that takes a `target` gets only that."""
FIRST_BY_KERNEL = "choose-schedules"
"""From this pass on, no function depends on the body of another."""
VERIFIED = {"convert-to-linalg", "convert-to-runtime"}
"""Upstream's passes follow these, and abort on IR that is not valid, or worse, compile it."""
OPTIONAL = {
    "expose-copies",
    "elide-copies",
    "reuse-in-place",
    "hoist-loop-buffers",
    "plan-memory",
    "use-tuned-schedules",
    "choose-schedules",
    "approximate-math",
    "approximate-libm",
    "superoptimize",
}
"""Of the passes after `dltensor`, those without which there is still native code, if slower."""
