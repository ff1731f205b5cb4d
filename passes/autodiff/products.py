"""The gradients of contractions and convolutions, which are more of the same."""

from dlcomp.dialects import build
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from dlcomp.dialects.tensor import Tensor
from dlcomp.dialects.transposed import transposed_conv
from dlcomp.passes.autodiff.movement import reshaped, spread
from dlcomp.passes.autodiff.rules import Backward, Shares, gradient_rule


@gradient_rule
def contract(op: Contract, g: Tensor, backward: Backward) -> Shares:
    left, right, result = op.labels()
    for x, own, other, theirs in ((op.lhs, left, op.rhs, right), (op.rhs, right, op.lhs, left)):
        if not backward.wants(x):
            continue
        kept = "".join(label for label in dict.fromkeys(own) if label in theirs + result)
        share = Contract(g, other, f"{result},{theirs}->{kept}").build()
        firsts = [label in kept and own.index(label) == axis for axis, label in enumerate(own)]
        share = reshaped(share, [size if is_kept else 1 for size, is_kept in zip(x.shape, firsts)])
        share = build.broadcast(share, x.shape)
        for axis, label in enumerate(own):
            if own.index(label) != axis:  # Only the diagonal was read.
                places = (build.iota(x.shape, n) for n in (axis, own.index(label)))
                share = build.select(build.equal(*places), share, 0)
        yield x, share


@gradient_rule
def conv(op: Conv, g: Tensor, backward: Backward) -> Shares:
    x, weights = op.inputs
    if backward.wants(x):
        share = transposed_conv(g, weights, op.strides, op.dilations, op.groups)
        for axis in range(2, x.rank):
            share = spread(share, axis, 0, 1, x.shape[axis])
        yield x, share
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
    share = Conv(x, build.transpose(g, swap), op.dilations, op.strides, op.groups).build()
    return build.transpose(share, swap)
