"""Passes that behave, and passes that do not."""

from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.dlgraph.elementwise import Add
from dlcomp.errors import DlcompError
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns


@register_pass("mark")
def mark(root, *, label: str = "marked", times: int = 1, loud: bool = False):
    """Appends a label to an attribute of the op that it runs on."""
    old = root.attributes["test.marks"].value if "test.marks" in root.attributes else ""
    root.attributes["test.marks"] = ir.StringAttr.get(
        old + (label.upper() if loud else label) * times
    )


@register_pass("refuse")
def refuse(root):
    raise DlcompError("this model is refused", hint="try another")


@register_pass("raise")
def raise_by_mistake(root):
    raise KeyError("a bug")


@register_pass("abort")
def erase_a_used_op(root):
    walk.nested(root, "dlgraph.add")[0].erase()


@register_pass("corrupt")
def corrupt(root):
    functions.set_type(functions.entry(root), [], [])


@register_pass("swap-forever")
def swap_forever(root):
    patterns = Patterns()

    @patterns.pattern
    def swap(op: Add):
        return op.rhs + op.lhs

    patterns.apply(root)
