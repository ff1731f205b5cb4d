"""Loads lanes that lie near each other with one wide load and a shuffle, in place of a gather."""

from mlir import ir
from mlir.dialects import vector

from dlcomp.dialects.symbolic import Size, Symbol, emit, sizes
from dlcomp.lowering.emit import constant, element_bytes, element_type, integer_type

_MOST_VECTORS = 4


def nearby_offsets(offset: Size, lane: Symbol, width: int) -> list[int] | None:
    """The value of `offset` in each lane, if they are constants that a few vectors cover."""
    if sizes.symbols(offset) != {lane}:
        return None
    offsets = [sizes.bounds(sizes.substitute(offset, {lane: n}))[0] for n in range(width)]
    return offsets if max(offsets) - min(offsets) < _MOST_VECTORS * width else None


def vectors_covering(offsets: list[int]) -> int:
    return (max(offsets) - min(offsets)) // len(offsets) + 1


def shuffled_load(
    flat: ir.Value, first: ir.Value, offsets: list[int], mask: ir.Value | None
) -> ir.Value:
    """`first` is the address of the least of `offsets`. Nothing past the greatest is touched."""
    width, places = len(offsets), [x - min(offsets) for x in offsets]
    element, length = element_type(flat.type), max(places) + 1
    if mask is not None:
        to = ir.VectorType.get([vectors_covering(offsets) * width], element)
        whole = vector.maskedload(to, flat, [first], _mask_of(places, mask), constant(0, to))
    elif length < width and length.bit_count() > 1 and _masks_are_free(flat, width):
        to = ir.VectorType.get([width], element)
        some = vector.constant_mask(ir.VectorType.get([width], integer_type(1)), [length])
        whole = vector.maskedload(to, flat, [first], some, constant(0, to))
    elif length <= width:
        whole = emit("vector.load", flat, first, to=ir.VectorType.get([length], element))
    else:
        # The last vector overlaps the one before it.
        starts = [*range(0, length - width, width), length - width]
        whole = joined([_load(flat, first, start, width) for start in starts])
        shift = (len(starts) - 1) * width - starts[-1]
        places = [x + shift if x >= (len(starts) - 1) * width else x for x in places]
    shuffled: ir.Value = vector.shuffle(whole, whole, places)
    return shuffled


def _masks_are_free(flat: ir.Value, width: int) -> bool:
    """As with AVX-512, which alone has such vectors."""
    return width * element_bytes(flat.type) == 64


def _load(flat: ir.Value, first: ir.Value, start: int, width: int) -> ir.Value:
    at = emit("arith.addi", first, constant(start, first.type))
    return emit("vector.load", flat, at, to=ir.VectorType.get([width], element_type(flat.type)))


def joined(vectors: list[ir.Value]) -> ir.Value:
    """End to end. The last is repeated until their count is a power of two."""
    while len(vectors) > 1:
        vectors = vectors + vectors[-1:] * (len(vectors) % 2)
        both = [*range(2 * ir.VectorType(vectors[0].type).shape[0])]
        vectors = [vector.shuffle(x, y, both) for x, y in zip(vectors[::2], vectors[1::2])]
    return vectors[0]


def _mask_of(places: list[int], mask: ir.Value) -> ir.Value:
    """The elements that some lane of `mask` reads."""
    width, never = len(places), constant(0, mask.type)
    readers = [
        [lane for lane, place in enumerate(places) if place == at]
        for at in range(vectors_covering(places) * width)
    ]
    wanted, *others = (
        vector.shuffle(mask, never, [x[turn] if turn < len(x) else width for x in readers])
        for turn in range(max(map(len, readers)))
    )
    for other in others:
        wanted = emit("arith.ori", wanted, other)
    result: ir.Value = wanted
    return result
