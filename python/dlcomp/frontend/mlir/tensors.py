"""The ops of `tensor`, and those of `linalg` that have no body."""

from collections.abc import Callable, Sequence

from mlir import ir

from dlcomp.dialects.core import DYNAMIC, Tensor, fill_dynamic, walk
from dlcomp.dialects.core.dtypes import BOOL, INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import Softmax
from dlcomp.dialects.dlgraph.movement import Slice
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.frontend.mlir.elementwise import Unraisable, dtype_of
from dlcomp.frontend.mlir.indexing import OUT_OF_BOUNDS
from dlcomp.frontend.mlir.structured import uniform
from dlcomp.frontend.nn import arrays

Rule = Callable[..., Tensor]
RULES: dict[str, Rule] = {}
"""Each takes the op and its operands, and then whatever its region reads."""


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def stated(x: Tensor, to: ir.Type) -> Tensor:
    """With the sizes that the type states, which are checked."""
    shape = getattr(to, "shape", [])
    return arrays.expect_shape(x, "a tensor", *(None if n == DYNAMIC else n for n in shape))


def _lists(operation: ir.Operation, given: Sequence[Tensor], *names: str) -> list[list[Size]]:
    """Attributes whose dynamic entries are the operands `given`."""
    dynamic = map(build.item, given)
    lists = (ir.DenseI64ArrayAttr(operation.attributes[name]) for name in names)
    return [[next(dynamic) if x == DYNAMIC else x for x in each] for each in lists]


def _shape(operation: ir.Operation, given: Sequence[Tensor]) -> list[Size]:
    return [*fill_dynamic(operation.result.type.shape, map(build.item, given))]


@_rule("tensor.empty", "ub.poison")
def _empty(operation: ir.Operation, *given: Tensor) -> Tensor:
    shape = _shape(operation, given) if operation.name == "tensor.empty" else []
    return build.full(arrays.checked_shape(shape), 0, dtype_of(operation.result.type))


@_rule("tensor.splat")
def _splat(operation: ir.Operation, value: Tensor, *given: Tensor) -> Tensor:
    return build.broadcast(value, _shape(operation, given))


@_rule("tensor.cast", "bufferization.materialize_in_destination")
def _cast(operation: ir.Operation, x: Tensor, *_: Tensor) -> Tensor:
    return x


@_rule("tensor.bitcast")
def _bitcast(operation: ir.Operation, x: Tensor) -> Tensor:
    return build.bitcast(x, dtype_of(operation.result.type))


@_rule("tensor.dim")
def _dim(_: ir.Operation, x: Tensor, axis: Tensor) -> Tensor:
    if isinstance(number := build.item(axis), int):
        return build.scalar(x.shape[build.axis_index(number, x.rank)], INT64)
    return build.gather(build.from_sizes(x.shape), axis)


@_rule("tensor.from_elements")
def _from_elements(operation: ir.Operation, *elements: Tensor) -> Tensor:
    if not elements:
        return build.full(operation.result.type.shape, 0, dtype_of(operation.result.type))
    return build.reshape(arrays.stack(elements, 0), operation.result.type.shape)


@_rule("tensor.concat")
def _concat(operation: ir.Operation, *pieces: Tensor) -> Tensor:
    return build.concat(pieces, ir.IntegerAttr(operation.attributes["dim"]).value)


@_rule("tensor.collapse_shape")
def _collapse(operation: ir.Operation, x: Tensor) -> Tensor:
    groups = operation.attributes["reassociation"]
    return build.reshape(x, [sizes.product(x.shape[n.value] for n in group) for group in groups])


@_rule("tensor.expand_shape")
def _expand(operation: ir.Operation, x: Tensor, *given: Tensor) -> Tensor:
    return build.reshape(x, arrays.checked_shape(*_lists(operation, given, "static_output_shape")))


@_rule("tensor.reshape")
def _reshape(_: ir.Operation, x: Tensor, shape: Tensor) -> Tensor:
    return build.reshape(x, arrays.checked_shape(build.to_sizes(shape)))


@_rule("tensor.pad")
def _pad(operation: ir.Operation, x: Tensor, *given: Tensor) -> Tensor:
    if len(walk.operations(walk.body(operation))) > 1 or not walk.captures(operation):
        raise Unraisable
    low, high = map(build.check_shape, _lists(operation, given, "static_low", "static_high"))
    return build.pad(x, low, high, given[-1])


def _window(whole: Tensor, starts: list[Size], counts: list[Size], steps: list[Size]) -> Slice:
    for size, start, count, step in zip(whole.shape, starts, build.check_shape(counts), steps):
        for index in (start, start + (count - 1) * step):
            is_inside = sizes.less_equal(0, index) * sizes.less_equal(index + 1, size)
            build.check(sizes.maximum(sizes.equal(count, 0), is_inside), OUT_OF_BOUNDS, index, size)
    return Slice(whole, tuple(starts), tuple(steps), tuple(counts))


def _slice_of(operation: ir.Operation, whole: Tensor, given: Sequence[Tensor]) -> Slice:
    names = "static_offsets", "static_sizes", "static_strides"
    return _window(whole, *_lists(operation, given, *names))


@_rule("tensor.extract_slice")
def _extract_slice(operation: ir.Operation, x: Tensor, *given: Tensor) -> Tensor:
    part = _slice_of(operation, x, given)
    dynamic = zip(ir.DenseI64ArrayAttr(operation.attributes["static_sizes"]), part.shape)
    shape = fill_dynamic(operation.result.type.shape, (y for x, y in dynamic if x == DYNAMIC))
    return build.reshape(part.build(), shape)


@_rule("tensor.extract")
def _extract(_: ir.Operation, x: Tensor, *indices: Tensor) -> Tensor:
    ones: list[Size] = [1] * x.rank
    return build.reshape(_window(x, [*map(build.item, indices)], ones, ones).build(), [])


@_rule("tensor.insert")
def _insert(_: ir.Operation, value: Tensor, x: Tensor, *indices: Tensor) -> Tensor:
    ones: list[Size] = [1] * x.rank
    return _replaced(_window(x, [*map(build.item, indices)], ones, ones), value)


@_rule("tensor.insert_slice")
def _insert_slice(operation: ir.Operation, piece: Tensor, x: Tensor, *given: Tensor) -> Tensor:
    return _replaced(_slice_of(operation, x, given), piece)


def _replaced(part: Slice, piece: Tensor) -> Tensor:
    whole, piece = part.input, build.reshape(piece, part.shape)
    steps = [x for x in part.steps if isinstance(x, int) and x > 0]
    if len(steps) < whole.rank:
        raise Unraisable
    if part.shape == whole.shape:
        return piece
    if (filler := uniform(whole)) is None and part.shape[1:] == whole.shape[1:]:
        return build.scatter(whole, build.iota(part.shape[:1]) * steps[0] + part.starts[0], piece)
    spans = (sizes.maximum((count - 1) * step + 1, 0) for count, step in zip(part.shape, steps))
    high = [size - start - span for size, start, span in zip(whole.shape, part.starts, spans)]

    def spread(x: Tensor, value: Tensor | int) -> Tensor:
        padded = build.pad(x, part.starts, high, value, [step - 1 for step in steps])
        return build.reshape(padded, whole.shape)

    if filler is not None:
        return spread(piece, filler)
    return build.select(spread(build.full(part.shape, True, BOOL), False), spread(piece, 0), whole)


@_rule("linalg.softmax")
def _softmax(operation: ir.Operation, x: Tensor, _: Tensor) -> Tensor:
    return Softmax(x, ir.IntegerAttr(operation.attributes["dimension"]).value).build()


def _tiling(operation: ir.Operation, rank: int) -> tuple[list[int], list[int]]:
    """The tiled axes, and the packed order of all axes, where each inner one follows its outer."""
    tiled = [*ir.DenseI64ArrayAttr(operation.attributes["inner_dims_pos"])]
    outer = dict(operation.attributes.items()).get("outer_dims_perm", ())
    places = [axis + sum(x < axis for x in tiled) for axis in range(rank)]
    return tiled, [*(places[x] for x in [*outer] or range(rank)), *(places[x] + 1 for x in tiled)]


def _unpacked(packed: Sequence[Size], tiled: list[int], order: list[int]) -> tuple[list[Size], ...]:
    """The shape with each tile beside its count, and with the two as one."""
    apart = [packed[order.index(axis)] for axis in range(len(order))]
    rest = iter(apart)
    rank = len(order) - len(tiled)
    return apart, [next(rest) * (next(rest) if axis in tiled else 1) for axis in range(rank)]


@_rule("linalg.pack")
def _pack(operation: ir.Operation, x: Tensor, like: Tensor, *given: Tensor) -> Tensor:
    tiled, order = _tiling(operation, x.rank)
    apart, padded = _unpacked(like.shape, tiled, order)
    has_filler = ir.DenseI32ArrayAttr(operation.attributes["operandSegmentSizes"])[2]
    more = build.check_shape(new - old for new, old in zip(padded, x.shape))
    x = build.pad(x, [0] * x.rank, more, given[0] if has_filler else 0)
    return build.transpose(build.reshape(x, apart), order)


@_rule("linalg.unpack")
def _unpack(operation: ir.Operation, x: Tensor, like: Tensor, *_: Tensor) -> Tensor:
    tiled, order = _tiling(operation, like.rank)
    apart = build.transpose(x, [*map(order.index, range(x.rank))])
    padded = build.reshape(apart, _unpacked(x.shape, tiled, order)[1])
    return _window(padded, [0] * like.rank, [*like.shape], [1] * like.rank).build()
