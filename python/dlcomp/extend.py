"""What a plugin imports to add ops, importers, passes and back ends. See docs/guides/plugins.md."""

from dlcomp.compiler.backends import Backend
from dlcomp.dialects import dlgraph
from dlcomp.dialects.core import Array, Ints, Sizes, Tensor, TensorType
from dlcomp.dialects.core.containers import OpDict, OpSet
from dlcomp.dialects.core.declare import Composite, Op, Trait, declare, producer, view
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.offload import offload
from dlcomp.dialects.symbolic.ranges import element_range
from dlcomp.frontend.onnx.registry import importer
from dlcomp.lowering.schedule import steps
from dlcomp.lowering.schedule.nest import loop_nest
from dlcomp.passes.autodiff.rules import gradient_rule
from dlcomp.passes.infra.editing import interpose, retype_argument, visit
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.erased import is_erased
from dlcomp.passes.infra.matching import either_way, sole_producer, splat
from dlcomp.passes.infra.numerics import Liberty
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

__all__ = [
    "Array",
    "Backend",
    "Composite",
    "Ints",
    "Liberty",
    "Op",
    "OpDict",
    "OpSet",
    "Patterns",
    "Sizes",
    "Tensor",
    "TensorType",
    "Trait",
    "build",
    "declare",
    "dlgraph",
    "either_way",
    "element_range",
    "erase",
    "gradient_rule",
    "importer",
    "interpose",
    "is_erased",
    "loop_nest",
    "offload",
    "producer",
    "register_pass",
    "retype_argument",
    "sole_producer",
    "splat",
    "steps",
    "view",
    "visit",
]
