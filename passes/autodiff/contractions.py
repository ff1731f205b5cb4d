"""The gradients of contractions and convolutions, which are more of the same."""

from itertools import permutations

from dlcomp.dialects.core import Tensor, dtypes, producer
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import LayerNorm, RmsNorm
from dlcomp.dialects.dlgraph.elementwise import Add, Mul
from dlcomp.dialects.dlgraph.movement import Broadcast
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from dlcomp.dialects.dlgraph.transposed import transposed_conv
from dlcomp.passes.autodiff.movement import reshaped, spread
from dlcomp.passes.autodiff.rules import Backward, Contribution, Cotangents, gradient_rule


@gradient_rule
def contract(op: Contract, g: Tensor, backward: Backward) -> Cotangents:
    if cotangents := _through_affine(op, g, backward):
        yield from cotangents
        return
    left, right, result = op.labels()
    for x, own, other, theirs in ((op.lhs, left, op.rhs, right), (op.rhs, right, op.lhs, left)):
        if not backward.wants(x):
            continue
        kept = "".join(label for label in dict.fromkeys(own) if label in theirs + result)
        cotangent = Contract(g, other, f"{result},{theirs}->{kept}").build()
        firsts = [label in kept and own.index(label) == axis for axis, label in enumerate(own)]
        cotangent = reshaped(
            cotangent, [size if is_kept else 1 for size, is_kept in zip(x.shape, firsts)]
        )
        cotangent = build.broadcast(cotangent, x.shape)
        for axis, label in enumerate(own):
            if own.index(label) != axis:  # Only the diagonal was read.
                places = (build.iota(x.shape, n) for n in (axis, own.index(label)))
                cotangent = build.select(build.equal(*places), cotangent, 0)
        yield x, cotangent


def _with_vector(
    tensor: Tensor, kind: type[Add | Mul], backward: Backward
) -> tuple[Tensor, Tensor] | None:
    """The operands of an op of this `kind`, if one is a vector along the last axis: that last."""
    op = backward.producer(tensor, kind)
    for other, repeated in permutations(op.inputs) if op else ():
        repeat = backward.producer(repeated, Broadcast)
        if repeat and repeat.source_shape == (*[1] * (tensor.rank - 1), tensor.shape[-1]):
            return other, repeat.input
    return None


def _through_affine(op: Contract, g: Tensor, backward: Backward) -> list[Contribution]:
    """For `(x * scale + shift) @ w`, where `x` is a norm's result that needs no gradient.

    The gradients of all three then follow from `xᵀ g`, and `g wᵀ` need not be computed. Any other
    `x` may be so large that the shift cancels its digits in `xᵀ g`, or that this overflows.
    """
    (left, right, result), w = op.labels(), op.rhs
    is_layer = w.rank == 2 and left[-1:] == right[0] and result == left[:-1] + right[1]
    is_wide = w.dtype == dtypes.working_type(w.dtype)  # Unscaled, a half float may overflow.
    if not (is_layer and is_wide and len(set(left + right)) == len(left) + 1):
        return []
    scaled, shift = _with_vector(op.lhs, Add, backward) or (op.lhs, None)
    x, scale = _with_vector(scaled, Mul, backward) or (scaled, None)
    is_normalised = producer(x, LayerNorm) or producer(x, RmsNorm)
    if not is_normalised or backward.wants(x) or not all(map(backward.wants, op.inputs)):
        return []
    of_weights = Contract(g, x, f"{result},{left}->{right}").build()
    cotangents: list[Contribution] = []
    if scale:
        cotangents.append((scale, build.reduce(of_weights * w, "sum", [1])))
        of_weights = of_weights * reshaped(scale, [w.shape[0], 1])
    if shift:
        totals = build.reduce(g, "sum", range(g.rank - 1))
        cotangents.append((shift, build.reduce(w * totals, "sum", [1])))
        of_weights = of_weights + reshaped(shift, [w.shape[0], 1]) * totals
    return [*cotangents, (w, of_weights)]


@gradient_rule
def conv(op: Conv, g: Tensor, backward: Backward) -> Cotangents:
    x, weights = op.inputs
    if backward.wants(x):
        cotangent = transposed_conv(g, weights, op.strides, op.dilations, op.groups)
        for axis in range(2, x.rank):
            cotangent = spread(cotangent, axis, 0, 1, x.shape[axis])
        yield x, cotangent
    if backward.wants(weights):
        yield weights, _of_weights(op, g)


def _of_weights(op: Conv, g: Tensor) -> Tensor:
    """The gradient slides over the input as a filter would, with the batch as its channels."""
    (batch, _, *space), (_, depth, *window) = op.input.shape, op.weights.shape
    x = reshaped(op.input, [batch, op.groups, depth, *space])
    x = build.transpose(x, [2, 1, 0, *range(3, x.rank)])
    x, swap = reshaped(x, [depth, op.groups * batch, *space]), [1, 0, *range(2, g.rank)]
    for axis, (width, step, gap) in enumerate(zip(window, op.strides, op.dilations), 2):
        x = build.narrow(x, axis, 0, (g.shape[axis] - 1) * step + (width - 1) * gap + 1)
    cotangent = Conv(x, build.transpose(g, swap), op.dilations, op.strides, op.groups).build()
    return build.transpose(cotangent, swap)
