"""The passes of a compile, by the stage that they lead to."""

from dlcomp.compiler.options import STAGES
from dlcomp.errors import DlcompError
from dlcomp.passes.infra.pipeline import Step, parse_pipeline
from dlcomp.passes.infra.registry import PASSES, is_from_plugin, load_builtin_passes
from dlcomp.runtime.program import EMULATOR
from dlcomp.target.instruction_sets import is_gpu

PIPELINES = {
    "dlgraph": [
        "drop-gradient-marks",
        "use-integer-products",
        "simplify-requantization",
        "graph-cse",
        "fold-constants",
        "simplify-control-flow",
        "simplify",
        "graph-cse",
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
        "hoist-invariants",
        "graph-cse",
    ],
    "dltensor": [
        "merge-siblings",
        "use-blas",
        "use-img2col",
        "convert-to-dltensor",
        "use-winograd",
        "use-bfloat16",
        "assign-layouts",
        "fold-constants",
        "keep-half-operands",
        "graph-cse",
        "graph-dce",
        "recognise-attention",
        "pad-in-place",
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
        "superoptimize",
        "call-cblas",
        "convert-linalg-to-loops",
        "convert-to-runtime",
        "convert-math-to-llvm{approximate-log1p=false}",
        "convert-math-to-libm",
        "lower-affine",
        "arith-expand",
        "convert-scf-to-cf{allow-pattern-rollback=false}",
        "convert-vector-to-llvm",
        "convert-to-llvm",
        "reconcile-unrealized-casts",
    ],
}

ON_A_GPU = {
    "use-winograd": [],
    "use-img2col": [],
    "choose-schedules": ["choose-gpu-schedules"],
    "apply-schedules": ["apply-gpu-schedules"],
    "expand-scripts": [],
    "superoptimize": [],
    "convert-to-runtime": [
        "map-to-grid",
        "place-barriers",
        "outline-launches",
        "convert-to-runtime",
        "call-device-runtime",
        "convert-to-nvvm",
    ],
}
"""What takes the place of a pass. The emulator has `emulate-gpu` for the last."""

_OPTIONAL = {
    "expose-copies",
    "elide-copies",
    "reuse-in-place",
    "hoist-loop-buffers",
    "plan-memory",
    "use-tuned-schedules",
    "choose-schedules",
    "approximate-math",
    "superoptimize",
}


def is_optional(step: Step) -> bool:
    """Of a pass after `dltensor`: whether there is native code without it, if slower."""
    return step.name in _OPTIONAL or is_from_plugin(step.name)


def steps_between(
    start: str | None,
    end: str,
    target: str,
    precision: str = "f32",
    blas: bool = False,
    superopt: float = 0,
) -> list[Step]:
    """What takes a module at stage `start`, or fresh from a frontend, to stage `end`."""
    load_builtin_passes()
    for stage in (start or end, end):
        if stage not in STAGES:
            raise DlcompError(f"unknown stage '{stage}'", hint=f"choose {', '.join(STAGES)}")
    first = STAGES.index(start) + 1 if start else 0
    pipelines = _with_added_passes()
    steps = [step for stage in STAGES[first : STAGES.index(end) + 1] for step in pipelines[stage]]
    if is_gpu(target):
        steps = [new for step in steps for new in _on_a_gpu(step, target)]
    given = {"superoptimize": f" seconds={superopt}", "use-winograd": f" precision={precision}"}
    return [
        Step(step.name, f"target={target}{given.get(step.name, '')}")
        if step.name in PASSES and "target" in PASSES[step.name].options
        else step
        for step in steps
        if step.name != "use-bfloat16" or precision == "bf16"
        if step.name not in {"use-blas", "call-cblas"} or blas
        if step.name != "superoptimize" or superopt
    ]


def _on_a_gpu(step: Step, target: str) -> list[Step]:
    if step.name not in ON_A_GPU:
        return [step]
    last = "emulate-gpu" if target == EMULATOR else "convert-to-nvvm"
    return [Step(last if name == "convert-to-nvvm" else name) for name in ON_A_GPU[step.name]]


def _with_added_passes() -> dict[str, list[Step]]:
    """Puts each pass that asks for a place next to the first run of the pass that it names."""
    pipelines = {stage: parse_pipeline(",".join(steps)) for stage, steps in PIPELINES.items()}
    for added in PASSES.values():
        if (neighbour := added.before or added.after) is None:
            continue
        for steps in pipelines.values():
            if neighbour in (names := [step.name for step in steps]):
                steps.insert(names.index(neighbour) + (added.before is None), Step(added.name))
                break
        else:
            raise DlcompError(
                f"pass '{added.name}' is placed next to '{neighbour}', which never runs"
            )
    return pipelines
