"""What a plugin imports to add ops, importers and passes. See docs/writing-passes.md."""

from dlcomp.dialects import build, dlgraph
from dlcomp.dialects.declare import Composite, Op, Trait, declare, producer, view
from dlcomp.dialects.dtypes import Array
from dlcomp.dialects.fields import Ints
from dlcomp.dialects.tensor import Sizes, Tensor, TensorType
from dlcomp.frontend.onnx.registry import importer
from dlcomp.passes.autodiff.rules import gradient_rule
from dlcomp.passes.editing import interpose, retype_argument, visit
from dlcomp.passes.effects import erase
from dlcomp.passes.erased import is_erased
from dlcomp.passes.matching import either_way, sole_producer, splat
from dlcomp.passes.numerics import Liberty
from dlcomp.passes.registry import register_pass
from dlcomp.passes.rewrite import Patterns

__all__ = [
    "Array",
    "Composite",
    "Ints",
    "Liberty",
    "Op",
    "Patterns",
    "Sizes",
    "Tensor",
    "TensorType",
    "Trait",
    "build",
    "declare",
    "dlgraph",
    "either_way",
    "erase",
    "gradient_rule",
    "importer",
    "interpose",
    "is_erased",
    "producer",
    "register_pass",
    "retype_argument",
    "sole_producer",
    "splat",
    "view",
    "visit",
]
