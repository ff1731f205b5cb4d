"""The pass that turns a module of upstream's dialects into one of `dlgraph`."""

from mlir import ir

from dlcomp.dialects.core import DECLARED, functions, walk
from dlcomp.dialects.core.locations import LocatedError
from dlcomp.dialects.dlgraph import scripts
from dlcomp.dialects.symbolic.size_ir import size_rule
from dlcomp.frontend.mlir.constants import Constants
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.pipeline import parse_pipeline, run_pipeline
from dlcomp.passes.infra.registry import register_pass
from dlcomp.target.cpu import find_target

_SCHEDULE = "__transform_main"
_SHARED = {"tensor.dim", "scf.if", "scf.for", "scf.while", "scf.yield", "scf.condition"}
_SHARED |= {"func.call", "func.return", "builtin.unrealized_conversion_cast"}
"""With `dlgraph`."""
_FROM_TOSA = """
    tosa-to-scf, func.func(tosa-optional-decompositions, canonicalize, tosa-infer-shapes,
    tosa-to-linalg-named, canonicalize, tosa-to-linalg, tosa-to-arith{include-apply-rescale=true}),
    tosa-to-tensor
"""


@register_pass("raise-to-dlgraph")
def raise_to_dlgraph(root: ir.Operation, *, target: str = "host") -> None:
    """Applies a transform schedule, and turns linalg, TOSA and loops into dlgraph and scripts."""
    if root.name != "builtin.module" or functions.kernels(root):
        return
    _unwrap(root)
    _apply_schedule(root)
    _refuse_external_calls(root)
    if all(map(_is_native, functions.hosts(root))):
        return
    # Upstream's Python classes for linalg are slow to import, and most modules have left by now.
    from dlcomp.frontend.mlir.functions import Converter

    _simplify(root)
    converter = Converter(Constants(root), on_device=find_target(target).device is not None)
    for function in functions.hosts(root):
        converter.function(function)
    for member in walk.operations(walk.body(root)):
        if member.name == "memref.global":
            erase(member)
        elif member.name != "func.func":
            raise LocatedError(member.location, f"cannot compile {member.name}")


def _run(root: ir.Operation, pipeline: str) -> None:
    run_pipeline(root, parse_pipeline(pipeline))


def _is_native(function: ir.Operation) -> bool:
    signature = functions.type_of(function)
    ports = [] if "sym_visibility" in function.attributes else signature.inputs + signature.results
    return all(isinstance(x, ir.RankedTensorType) for x in ports) and all(
        x.name in DECLARED or x.name in _SHARED or size_rule(x) for x in walk.nested(function)
    )


def _refuse_external_calls(root: ir.Operation) -> None:
    defined = {*map(functions.name_of, functions.definitions(root))}
    for call in walk.nested(root, "func.call"):
        if not scripts.is_call(call) and (name := functions.callee_of(call)) not in defined:
            raise LocatedError(call.location, f"cannot call @{name}, which is only declared")


def _unwrap(root: ir.Operation) -> None:
    """The functions may be in a module of their own, beside that of the schedule."""
    for member in walk.operations(walk.body(root)):
        if member.name == "builtin.module" and functions.definitions(member):
            for inner in walk.operations(walk.body(member)):
                inner.move_before(member)
            if "transform.with_named_sequence" in member.attributes:
                root.attributes["transform.with_named_sequence"] = ir.UnitAttr.get()
            erase(member)


def _apply_schedule(root: ir.Operation) -> None:
    others = [x for x in walk.operations(walk.body(root)) if x.name != "func.func"]
    schedules = [x for x in others if x.name.startswith(("transform.", "builtin.module"))]
    inside = (y for x in schedules for y in (x, *walk.nested(x)))
    if any(
        x.name == "transform.named_sequence" and functions.name_of(x) == _SCHEDULE for x in inside
    ):
        _run(root, "transform-interpreter")
    for schedule in schedules:
        erase(schedule)


def _simplify(root: ir.Operation) -> None:
    """Leaves fewer kinds of ops to read."""
    names = {x.name for x in walk.nested(root)}
    if any(name.startswith("tosa.") for name in names):
        _run(root, _FROM_TOSA)
    for function in functions.hosts(root):
        _run(function, "lower-affine" + ", lift-cf-to-scf" * (len(walk.blocks(function)) > 1))
    if "func.call" in names and all(x.startswith("tensor.") for x in names & DECLARED.keys()):
        _run(root, "inline")
    for function in functions.hosts(root):
        _run(function, "canonicalize, cse")
