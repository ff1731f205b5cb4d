"""Passes that walk into the traps of docs/internals/mlir-traps.md."""

import numpy as np

from dlcomp.extend import (
    Op,
    Patterns,
    Tensor,
    TensorType,
    Trait,
    build,
    declare,
    dlgraph,
    erase,
    interpose,
    is_erased,
    register_pass,
    retype_argument,
    view,
    visit,
)


@declare("trap", Trait.PURE | Trait.ELEMENTWISE)
class FalselyElementwise(Op):
    input: Tensor

    def infer(self):
        return self.input.type.with_shape(self.input.shape[:-1])


@register_pass("negate-twice")
def negate_twice(root):
    """The users of each tanh read it through two negations, unless they return it."""
    for tanh in visit(root, "dlgraph.tanh"):
        interpose(
            Tensor(tanh.result), lambda x: -build.neg(x), lambda user: user.name != "func.return"
        )


@register_pass("erase-unused")
def erase_unused(root):
    """The walk has listed the ops inside a branch by the time that it is erased."""
    for operation in visit(root):
        print("//", operation.name)
        if len(operation.results) == 1 and not list(operation.result.uses):
            erase(operation)


@register_pass("erase-used")
def erase_used(root):
    erase(next(visit(root, "dlgraph.exp")))


@register_pass("take-doubles")
def take_doubles(root):
    for function in visit(root, "func.func"):
        wide = TensorType(np.dtype(np.float64), (3,))
        retype_argument(function, 0, wide, lambda x: build.cast(x, np.dtype(np.float32)))


@register_pass("print-fields")
def print_fields(root):
    for op in filter(None, map(view, visit(root))):
        numbers = [x.value.arg_number for x in op.inputs]
        print("// inputs", numbers, "out", op.out and op.out.value.arg_number, "shape", op.shape)


@register_pass("keep-handles")
def keep_handles(root, *, misuse: bool = False):
    """Holds on to the ops inside a branch, while that is erased and others take its memory."""
    (branch,) = visit(root, "scf.if")
    inside, (kept,) = list(visit(branch)), visit(root, "dlgraph.exp")
    erase(branch)
    for _ in range(50):
        interpose(Tensor(kept.result), build.absolute)
    print("//", [(op.name, is_erased(op)) for op in (kept, inside[0])])
    if misuse:
        interpose(Tensor(kept.result), lambda _: Tensor(inside[0].result))


chain = Patterns()


@chain.pattern
def tanh_by_exp(op: dlgraph.elementwise.Tanh):
    power = build.exp(op.input + op.input)
    return (power - 1) / (power + 1)


@register_pass("expand-tanh")
def expand_tanh(root):
    chain.apply(root)
