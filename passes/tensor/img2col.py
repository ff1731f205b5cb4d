"""Turns convolutions into matmuls of aligned sizes, for targets that need those.

On a CPU, direct convolution needs no copy of the input, so only a tuning log asks for this.
"""

from mlir import ir

from dlcomp.dialects.core import Tensor, producer
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import Gather
from dlcomp.dialects.dlgraph.reductions import Conv
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import DlcompError
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.passes.infra.tuned import choose_for, is_tuned

unfolding, tuned_unfolding = Patterns("dlgraph"), Patterns("dlgraph")


@register_pass("img2col")
def img2col(root: ir.Operation, *, alignment: int = 16) -> None:
    """Rewrites each convolution as a matmul whose sizes are multiples of `alignment`."""
    if alignment < 1:
        raise DlcompError(f"the alignment of img2col must be positive, not {alignment}")
    unfolding.apply(root, alignment)


@register_pass("use-img2col")
def use_img2col(root: ir.Operation) -> None:
    """Rewrites as matmuls the convolutions that have been tuned so."""
    if is_tuned(root):
        tuned_unfolding.apply(root)


@tuned_unfolding.pattern
def unfold_if_chosen(op: Conv) -> Tensor | None:
    has_taps = sizes.product(op.weights.shape[2:]) != 1
    is_plain = op.groups == 1 and has_taps and producer(op.weights, Literal)
    return multiply_patches(op, 1) if is_plain and choose_for(op, "img2col", 0, [1]) else None


def _patches(op: Conv) -> Tensor:
    """[batch, channels, position, tap, position, tap, ...]"""
    x = op.input
    for number, (stride, dilation) in enumerate(zip(op.strides, op.dilations)):
        shape = op.result.shape[2 + number], op.weights.shape[2 + number]
        places = build.iota(shape, 0) * stride + build.iota(shape, 1) * dilation
        x = Gather(x, places, 2 + 2 * number).build()
    return x


def _aligned(matrices: Tensor, alignment: int) -> Tensor:
    missing = [sizes.ceildiv(n, alignment) * alignment - n for n in matrices.shape[1:]]
    return build.pad(matrices, [0, 0, 0], [0, *missing])


@unfolding.pattern
def multiply_patches(op: Conv, alignment: int) -> Tensor:
    (batch, features, *space), groups = op.result.shape, op.groups
    rows, columns = batch * sizes.product(space), features // groups
    depth = sizes.product(op.weights.shape[1:])

    x = _patches(op)
    x = build.reshape(x, [batch, groups, op.weights.shape[1], *x.shape[2:]])
    x = build.transpose(x, [1, 0, *range(3, x.rank, 2), 2, *range(4, x.rank, 2)])
    left = _aligned(build.reshape(x, [groups, rows, depth]), alignment)
    right = _aligned(build.reshape(op.weights, [groups, columns, depth]), alignment)

    y = build.contract("gmk,gnk->gmn", left, right)
    y = build.narrow(build.narrow(y, 1, 0, rows), 2, 0, columns)
    y = build.reshape(y, [groups, batch, *space, columns])
    y = build.transpose(y, [1, 0, y.rank - 1, *range(2, y.rank - 1)])
    return build.reshape(y, op.result.shape)
