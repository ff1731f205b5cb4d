"""The steps of a schedule. Each gives a new nest, and none can change more than a sum's order."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, get_origin, get_type_hints

from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.core.fields import integer
from dlcomp.dialects.symbolic import Atom, Size, Symbol, sizes
from dlcomp.errors import DlcompError, require
from dlcomp.lowering.schedule.dot_operands import with_packed_operands
from dlcomp.lowering.schedule.kernel import Kernel, shape_of, visible_key_bounds
from dlcomp.lowering.schedule.matmul import panel_and_streamed
from dlcomp.lowering.schedule.nest import KeyRange, Loop, Mode, Nest, new_loop
from dlcomp.target.microkernels import MICROKERNELS, microkernel_named
from dlcomp.target.tiles import LONGEST_PANEL, MOST_PLAIN_BLOCKS

LARGEST_TILE = 1024
"""In copies of the body. Far more than any target has registers."""
_field_types: Callable[[type], dict[str, Any]] = cache(get_type_hints)


@dataclass(frozen=True)
class Step:
    kinds: ClassVar[dict[str, type[Step]]] = {}
    stored_as: ClassVar[str]
    """Its name in schedule JSON, tuning logs and IR, which never changes."""

    def __init_subclass__(cls, stored_as: str) -> None:
        Step.kinds[stored_as], cls.stored_as = cls, stored_as

    def apply(self, nest: Nest) -> Nest:
        raise DlcompError("this step is for scripts")


def _plain(nest: Nest, name: str) -> Loop:
    require(
        nest[name].mode is Mode.SERIAL, f"loop '{name}' is already {nest[name].mode.name.lower()}"
    )
    return nest[name]


def _require_unused(nest: Nest, name: str) -> None:
    require(all(x.name != name for x in nest.loops), f"there is a loop '{name}'")


def _marked(nest: Nest, name: str, mode: Mode, lanes: int = 1) -> Nest:
    loop = _plain(nest, name)
    require(lanes >= 1, "lanes must be positive")
    if mode is not Mode.PARALLEL:
        is_small = isinstance(loop.span, int) and 0 < loop.span <= LARGEST_TILE * lanes
        require(is_small, f"loop '{name}' must have a small static extent; split it first")
    return nest.replacing([loop], [replace(loop, mode=mode, lanes=lanes)])


@dataclass(frozen=True)
class Split(Step, stored_as="split"):
    """`loop` goes over blocks of `factor` steps, `inner` within one. The last may be short."""

    loop: str
    factor: int
    inner: str

    def apply(self, nest: Nest) -> Nest:
        old, factor = _plain(nest, self.loop), self.factor
        require(factor >= 1, "the factor must be positive")
        _require_unused(nest, self.inner)
        outer = replace(
            new_loop(self.loop, sizes.ceildiv(old.extent, factor), old.source),
            span=sizes.ceildiv(old.span, factor),
            counts=old.counts and frozenset(-(-count // factor) for count in old.counts),
        )
        length = self.block_length(old)
        start = outer.counter.expr * length
        counts = old.counts and frozenset(
            part for count in old.counts for part in (min(count, factor), count % factor) if part
        )
        extent = sizes.minimum(length, old.extent - start)
        if old.counts is None and old.extent % factor == 0:
            counts = frozenset([factor])
        if counts and len(counts) == 1:
            (extent,) = counts
        span = max(counts) if counts else factor
        inner = Loop(Symbol(self.inner, limit=span), extent, span, counts, old.source)
        inner = replace(inner, is_balanced=isinstance(self, Balance))
        return nest.replacing([old], [outer, inner], {old.counter: start + inner.counter.expr})

    def block_length(self, loop: Loop) -> Size:
        return self.factor


@dataclass(frozen=True)
class Balance(Split, stored_as="balance"):
    """As `Split`, but a dynamic extent gets the shortest tiles that need no more blocks.

    So 7 rows are 4 and 3, not 6 and 1: a tile of very few rows waits for its own multiply-adds.
    """

    def block_length(self, loop: Loop) -> Size:
        if loop.counts or loop.extent != loop.span or loop.extent % self.factor == 0:
            return self.factor
        blocks = sizes.ceildiv(loop.extent, self.factor)
        length: Size = self.factor
        # A sum would be multiplied out in every address.
        for shorter in range(self.factor - 1, self.factor // 2, -1):
            length = sizes.select(sizes.less_equal(loop.extent, shorter * blocks), shorter, length)
        return length


@dataclass(frozen=True)
class VersionLoops(Step, stored_as="single"):
    """Loop versioning: begins a version without the shared `loops`, for when each runs once."""

    loops: tuple[str, ...]

    def apply(self, nest: Nest) -> Nest:
        require(nest.condition is None, "there can be only one such step")
        condition: Size = 1
        for name in self.loops:
            loop = _plain(nest, name)
            is_own = nest.is_shared(loop) and loop.extent == loop.span
            require(is_own, f"'{name}' must be a shared loop that depends on no other")
            condition *= sizes.equal(loop.extent, 1)
            nest = nest.replacing([loop], [], {loop.counter: 0})
        return replace(nest, condition=condition)


@dataclass(frozen=True)
class Fuse(Step, stored_as="fuse"):
    """`loop` takes over the iterations of `inner`, the loop just inside it."""

    loop: str
    inner: str

    def apply(self, nest: Nest) -> Nest:
        outer, inner = _plain(nest, self.loop), _plain(nest, self.inner)
        require(
            nest.loops.index(inner) == nest.loops.index(outer) + 1, "the loops must be adjacent"
        )
        require(nest.roles(outer) == nest.roles(inner), "the loops must be of one kind")
        require(all(x.extent == x.span for x in (outer, inner)), "the extents must not vary")
        both = new_loop(self.loop, outer.extent * inner.extent, outer.source)
        at = both.counter.expr
        counters: dict[Atom, Size] = {
            outer.counter: at // inner.extent,
            inner.counter: at % inner.extent,
        }
        return nest.replacing([outer, inner], [both], counters)


@dataclass(frozen=True)
class Reorder(Step, stored_as="reorder"):
    """Puts `loops` in this order, in the places that they have between them."""

    loops: tuple[str, ...]

    def apply(self, nest: Nest) -> Nest:
        chosen = [nest[name] for name in self.loops]
        require(len(set(self.loops)) == len(self.loops), "a loop is named twice")
        require(
            len(set(map(nest.is_shared, chosen))) <= 1, "shared loops must stay outside the others"
        )
        order = iter(chosen)
        return replace(nest, loops=tuple(next(order) if x in chosen else x for x in nest.loops))


@dataclass(frozen=True)
class Parallel(Step, stored_as="parallel"):
    """Divides the iterations of the outermost `loops` among threads."""

    loops: tuple[str, ...]

    def apply(self, nest: Nest) -> Nest:
        for name in self.loops:
            require(nest.is_shared(nest[name]), f"the iterations of '{name}' depend on each other")
            nest = _marked(nest, name, Mode.PARALLEL)
        return nest


@dataclass(frozen=True)
class FuseRows(Step, stored_as="band"):
    """Row-wise fusion (`compute_at`): all parts of the kernel share the outermost `loops`.

    The last of them goes in blocks of `rows`. One thread takes a block through all parts, so
    scratch has to hold one block only.
    """

    loops: tuple[str, ...]
    rows: int

    @staticmethod
    def can_run(nest: Nest, loops: tuple[str, ...]) -> bool:
        """Whether the loops cut each scratch buffer into slices, of which an iteration uses one."""
        if not loops or tuple(loop.name for loop in nest.shared[: len(loops)]) != loops:
            return False
        for stage in nest.kernel.stages:
            for access in (x for x in stage.reads + stage.writes if x.is_scratch):
                length = sizes.product(shape_of(access.buffer))
                for name in loops:
                    stride = nest.stride(access, nest[name])
                    if stride is None or stride * nest[name].extent != length:
                        return False
                    length = stride
        return True

    def apply(self, nest: Nest) -> Nest:
        require(self.can_run(nest, self.loops), "parts exchange values across these loops")
        band = *(nest[name].extent for name in self.loops), self.rows
        if self.rows != 1:
            nest = Split(self.loops[-1], self.rows, f"{self.loops[-1]}_band").apply(nest)
        return replace(Parallel(self.loops).apply(nest), fused=self.loops, band=band)


@dataclass(frozen=True)
class SkipHiddenKeys(Step, stored_as="skip"):
    """Shortens attention's loop over keys to the blocks of them that the fused rows can see."""

    block: int

    @staticmethod
    def loop_of(nest: Nest) -> Loop | None:
        """The loop over keys, if the step can be applied."""
        if not (nest.fused and (bounds := visible_key_bounds(nest.kernel))) or nest.key_range:
            return None
        rows = {f"i{axis}" for axis in range(len(shape_of(bounds[0])))} & nest.kernel.axes.keys()
        accesses = (x for stage in nest.kernel.stages for x in stage.reads + stage.writes)
        weights = next((x for x in accesses if x.is_scratch), None)
        if weights is None or rows != set(nest.fused):
            return None
        whole = (x for x in nest.loops if x.extent == shape_of(weights.buffer)[-1])
        return next((x for x in whole if nest.stride(weights, x) == 1), None)

    @staticmethod
    def query_of(nest: Nest) -> list[Size]:
        """The index of a query's bounds, in the loops' counters."""
        rank = len(shape_of(visible_key_bounds(nest.kernel)[0]))
        axes = (nest.kernel.axes.get(f"i{number}") for number in range(rank))
        return [nest.in_loops(x.expr) if x else 0 for x in axes]

    def apply(self, nest: Nest) -> Nest:
        require(self.block >= 1, "the block must be positive")
        if (old := self.loop_of(nest)) is None:
            raise DlcompError("it must follow the 'band' of an attention that has a mask")
        band = next((x for x in nest.loops if x.name == f"{nest.fused[-1]}_band"), None)
        row = Symbol("row")
        within = {band.counter: row.expr} if band else {}
        query = tuple(sizes.substitute(x, within) for x in self.query_of(nest))
        first, length = Symbol("first"), Symbol("visible")
        keys = KeyRange(
            first, length, self.block, old.extent, row, band.extent if band else 1, query
        )
        new = new_loop(old.name, length.expr, old.source)
        at = first.expr * self.block + new.counter.expr
        return replace(nest.replacing([old], [new], {old.counter: at}), key_range=keys)


@dataclass(frozen=True)
class BlockK(Step, stored_as="spill"):
    """K blocking: moves the summed `loop` outermost. Between turns, accumulators are in scratch."""

    loop: str

    def apply(self, nest: Nest) -> Nest:
        loop = _blockable(nest, self.loop)
        require(isinstance(loop.extent, int) and loop.extent > 0, "its extent must be static")
        return nest.replacing([loop], [replace(loop, mode=Mode.K_BLOCKS)])


@dataclass(frozen=True)
class BlockDynamicK(Step, stored_as="spill_every"):
    """Splits the summed `loop` and blocks by it. A block has about `terms` of the whole sum.

    The blocks' totals are added plainly, so they grow longer before they grow too many.
    """

    loop: str
    terms: int
    inner: str

    def apply(self, nest: Nest) -> Nest:
        old = _blockable(nest, self.loop)
        require(self.terms >= 1, "the count of terms must be positive")
        require(old.extent == old.span, "its extent must not depend on another loop")
        _require_unused(nest, self.inner)
        others = sizes.product(x.span for x in nest.private(nest.kernel.stages[0]) if x != old)
        length = sizes.maximum(
            sizes.maximum(sizes.floordiv(self.terms, sizes.maximum(others, 1)), 1),
            sizes.ceildiv(old.extent, MOST_PLAIN_BLOCKS),
        )
        blocks = sizes.maximum(sizes.ceildiv(old.extent, length), 1)  # An empty sum has a result.
        outer = replace(new_loop(self.loop, blocks, old.source), mode=Mode.K_BLOCKS)
        start = outer.counter.expr * length
        extent = sizes.minimum(length, old.extent - start)
        inner = Loop(Symbol(self.inner, limit=length), extent, length, None, old.source)
        return nest.replacing([old], [outer, inner], {old.counter: start + inner.counter.expr})


def _blockable(nest: Nest, name: str) -> Loop:
    loop, stages = _plain(nest, name), nest.kernel.stages
    is_summed = nest.roles(loop) == [(True, True), (False, False)] and not stages[0].writes
    require(is_summed, f"'{name}' must be a loop of the kernel's only reduction")
    require(not nest.packs_panel, "the kernel has other scratch")
    require(not nest.fused and not nest.k_blocks, "there already is an outermost loop")
    return loop


@dataclass(frozen=True)
class Unroll(Step, stored_as="unroll"):
    """Writes out the iterations of `loop`."""

    loop: str

    def apply(self, nest: Nest) -> Nest:
        return _marked(nest, self.loop, Mode.UNROLLED)


@dataclass(frozen=True)
class Vectorize(Step, stored_as="vectorize"):
    """Runs `loop` in as many vectors of `lanes` as it needs. Spare lanes are masked."""

    loop: str
    lanes: int

    def apply(self, nest: Nest) -> Nest:
        return _marked(nest, self.loop, Mode.VECTOR, self.lanes)


@dataclass(frozen=True)
class Tensorize(Step, stored_as="tensorize"):
    """Makes the innermost shared loops a micro-kernel: `rows` by vectors along `columns`.

    Its accumulators stay in registers from their first stage through the epilogue.
    """

    rows: tuple[str, ...]
    columns: str
    lanes: int

    def apply(self, nest: Nest) -> Nest:
        for name in (*self.rows, self.columns):
            require(nest.is_shared(nest[name]), f"'{name}' is not a loop over the output")
        for name in self.rows:
            nest = Unroll(name).apply(nest)
        return Vectorize(self.columns, self.lanes).apply(nest)


@dataclass(frozen=True)
class Dot(Step, stored_as="dot"):
    """Does the summed `loop`, over the narrow elements of one lane, with one dot `instruction`."""

    loop: str
    instruction: str

    def apply(self, nest: Nest) -> Nest:
        if (kernel := microkernel_named(self.instruction)) is None:
            names = dict.fromkeys(x.name for x in MICROKERNELS)
            raise DlcompError(f"the instructions are {', '.join(names)}")
        shorter = with_packed_operands(nest, _plain(nest, self.loop), kernel)
        if shorter is None:
            raise DlcompError(
                f"'{self.loop}' does not sum the products of two such packed operands"
            )
        return shorter


@dataclass(frozen=True)
class PackPanel(Step, stored_as="pack"):
    """Computes a matmul's panel into scratch once, for all the tiles that then read it.

    That is for weights that have to be decoded or transposed. It happens in the innermost loop
    that changes them.
    """

    def apply(self, nest: Nest) -> Nest:
        first = nest.kernel.stages[0]
        is_tiled = any(x.mode is Mode.VECTOR for x in nest.shared) and panel_and_streamed(nest)
        is_float = all(isinstance(x.buffer.type.element_type, ir.FloatType) for x in first.outputs)
        require(bool(is_tiled) and is_float and not first.dot, "it needs a tile of a float matmul")
        require(not nest.fused, "the kernel has other scratch")
        is_short = sizes.at_most(sizes.product(x.span for x in nest.private(first)), LONGEST_PANEL)
        require(is_short, f"the sum must have at most {LONGEST_PANEL} terms")
        return replace(nest, packs_panel=True)


@dataclass(frozen=True)
class Prefetch(Step, stored_as="prefetch"):
    """Fetches the stretch of `argument` that the next iteration of `loop` will use.

    The requests are spread evenly over the present iteration, so memory is never idle or flooded.
    If `loop` belongs to the tile, they are for that tile, and come before its sum. If it is a
    band's, they are also for the next turn of each other part.
    """

    argument: int
    loop: str

    def apply(self, nest: Nest) -> Nest:
        count = len(walk.body(nest.kernel.function).arguments)
        require(0 <= self.argument < count, f"there is no argument {self.argument}")
        is_around = nest[self.loop] in nest.around(nest.kernel.stages[0])
        require(is_around, f"'{self.loop}' is not a loop of the first stage")
        return replace(nest, prefetches={**nest.prefetches, self.argument: self.loop})


def apply_steps(nest: Nest, steps: Iterable[Step]) -> Nest:
    for step in steps:
        try:
            nest = step.apply(nest)
        except DlcompError as error:
            raise DlcompError(f"cannot apply {step}: {error.message}") from None
    nest.verify()
    return nest


def apply_schedule(parts: Sequence[Kernel], schedule: Sequence[Sequence[Step]]) -> list[Nest]:
    """A schedule has a list of steps for each part. A single part may have a second version."""
    if len(parts) == 1 and len(schedule) == 2 and _is_version(schedule[1]):
        return [*apply_schedule(parts, schedule[:1]), apply_steps(Nest.of(parts[0]), schedule[1])]
    is_general = not any(isinstance(step, VersionLoops) for steps in schedule for step in steps)
    require(is_general, "'single' must begin a second list, for a kernel of one part")
    require(len(schedule) == len(parts), f"the schedule must have {len(parts)} lists of steps")
    if any(isinstance(step, FuseRows) for steps in schedule for step in steps):
        require(all(map(_begins_with_band, schedule)), "all parts must begin with one 'band'")
    if any(isinstance(step, SkipHiddenKeys) for steps in schedule for step in steps):
        seconds = {steps[1] if len(steps) > 1 else None for steps in schedule}
        is_common = len(seconds) == 1 and isinstance(seconds.pop(), SkipHiddenKeys)
        require(is_common, "all parts must have the same 'skip', as their second step")
    nests = [apply_steps(Nest.of(part), steps) for part, steps in zip(parts, schedule)]
    require(len({x.band for x in nests}) == 1, "the band must be equally large in all parts")
    return nests


def _begins_with_band(steps: Sequence[Step]) -> bool:
    """Its loops may first be split off, and moved outwards."""
    first, *later = [type(x) for x in steps if type(x) not in (Split, Reorder)] or [Step]
    return first is FuseRows and FuseRows not in later


def _is_version(steps: Sequence[Step]) -> bool:
    return bool(steps) and isinstance(steps[0], VersionLoops)


def fields_of(step: Step) -> dict[str, Any]:
    return {"do": step.stored_as, **vars(step)}


def step_from(given: Mapping[str, Any]) -> Step:
    """The reverse of `fields_of`. Raises `KeyError` or `TypeError` if they are no step's."""
    kind = Step.kinds[given["do"]]
    hints, fields = _field_types(kind), {}
    for name in given.keys() - {"do"}:
        value = operator.index(given[name]) if hints[name] is int else given[name]
        fields[name] = value = tuple(value) if isinstance(value, list) else value
        names = value if isinstance(value, tuple) else ()
        if not isinstance(value, get_origin(hints[name]) or hints[name]) or not all(
            isinstance(x, str) for x in names
        ):
            raise TypeError
    return kind(**fields)


def to_attribute(schedule: Sequence[Sequence[Step]]) -> ir.Attribute:
    def encode(value: int | str | tuple[str, ...]) -> ir.Attribute:
        if isinstance(value, tuple):
            return functions.strings(value)
        return ir.StringAttr.get(value) if isinstance(value, str) else integer(value)

    def entry(step: Step) -> ir.Attribute:
        return ir.DictAttr.get({name: encode(value) for name, value in fields_of(step).items()})

    return ir.ArrayAttr.get([ir.ArrayAttr.get([*map(entry, steps)]) for steps in schedule])


def from_attribute(attribute: ir.Attribute) -> list[list[Step]]:
    def decode(value: ir.Attribute) -> int | str | tuple[str, ...]:
        if isinstance(value, ir.ArrayAttr):
            return tuple(functions.read_strings(value))
        if isinstance(value, ir.StringAttr):
            return str(value.value)
        return int(ir.IntegerAttr(value).value)

    def step(entry: ir.DictAttr) -> Step:
        return step_from({entry[i].name: decode(entry[i].attr) for i in range(len(entry))})

    try:
        return [[step(ir.DictAttr(x)) for x in ir.ArrayAttr(y)] for y in ir.ArrayAttr(attribute)]
    except (KeyError, TypeError, ValueError):
        kinds = ", ".join(Step.kinds)
        raise DlcompError(f"{attribute} is not a list of lists of steps: {kinds}") from None
