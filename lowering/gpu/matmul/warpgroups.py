"""Each four warps multiply their tile straight from shared memory, by Hopper's `wgmma`."""

import math
from collections.abc import Sequence

from mlir import ir
from mlir.dialects import llvm, memref

from dlcomp.dialects.symbolic import Size, Symbol, emit
from dlcomp.lowering.emit import (
    Values,
    compare,
    constant,
    convert,
    integer_type,
    op,
    select,
)
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.gpu.blocks import Block
from dlcomp.lowering.gpu.grid import WARP, WARPGROUP
from dlcomp.lowering.gpu.matmul.layouts import CHUNK_BYTES, Layout, Swizzled
from dlcomp.lowering.gpu.matmul.tiles import Chore, Slot
from dlcomp.lowering.gpu.matmul.warps import FragmentTile
from dlcomp.lowering.gpu.steps import MMA_ROWS, WGMMA_BYTES, WGMMA_ROWS, Multiply
from dlcomp.lowering.host import abi

_SWIZZLE_MODES = {128: 1, 64: 2, 32: 3}
"""By the bytes of a line."""
_HIGH, _LOW = 0, 1
"""The pieces of a float32."""
_TF32_BITS, _HALF_A_TF32, _SIGN_AND_ONE = 0xFFFFE000, 0x1000, 0xBF800000
_ROUNDS_TO_INFINITY = math.ldexp(2 - 2**-11, 127)


class WarpgroupTile(FragmentTile):
    """For half floats. With three buffers or more, a turn does not wait for its own products."""

    def __init__(self, block: Block, step: Multiply, element: ir.Type, half: str | None) -> None:
        super().__init__(block, step, element, half)
        self.lag, self._nvvm = int(step.buffers > 2), grid.nvidia("nvvm")
        self._kind, self._cell_bytes = str(half), 2
        # From a shuffle, the assembler can tell that all lanes agree, as descriptors must.
        groups, across = step.threads // WARPGROUP, step.columns // step.tile_columns
        own = block.thread // WARPGROUP
        if groups > 1:
            own = Symbol("group", grid.from_first_lane(block.writer.write(own)), limit=groups).expr
        top, self._left = own // across * step.tile_rows, own % across * step.tile_columns
        self._rows = [top + n for n in range(0, step.tile_rows, WGMMA_ROWS)]
        self._count = step.tile_columns * WGMMA_ROWS // WARPGROUP
        self._sums_type = llvm.StructType.get_literal([element] * self._count)
        warp = block.thread % WARPGROUP // WARP
        self._lay_out([x + warp * MMA_ROWS for x in self._rows], self._left)

    def publish(self) -> None:
        space = ir.Attribute.parse("#nvvm.shared_space<cta>")
        self._nvvm.fence_proxy(ir.Attribute.parse("#nvvm.proxy_kind<async.shared>"), space=space)

    def start(self, sums: Values) -> Values:
        state = [emit("llvm.mlir.poison", to=self._sums_type)] * len(self._rows)
        for number, value in enumerate(sums):
            which, position = divmod(number, self._count)
            state[which] = abi.insert(state[which], value, position)
        return state

    def multiply(
        self, slots: Sequence[Slot], state: Values, meanwhile: Chore = lambda: None
    ) -> Values:
        return self._issue(slots, state, [(_HIGH, _HIGH)], True, meanwhile)

    def finish(self, state: Values) -> Values:
        if self.lag:
            self._nvvm.wgmma_wait_group_sync_aligned(0)
        return [abi.extract(x, self.element, n) for x in state for n in range(self._count)]

    def _issue(
        self,
        slots: Sequence[Slot],
        state: Values,
        pieces: Sequence[tuple[int, int]],
        is_added: bool,
        meanwhile: Chore,
    ) -> Values:
        """The products of those pieces of the operands, as one group."""
        depth, parse = WGMMA_BYTES // self._cell_bytes, ir.Attribute.parse
        shape = parse(f"#nvvm.shape<m = {WGMMA_ROWS}, n = {self.step.tile_columns}, k = {depth}>")
        types = [parse(f"#nvvm.wgmma_type<{x}>") for x in (self._kind, self._kind, "f32")]
        signs = [parse("#nvvm.wgmma_scale_in<one>")] * 2
        layouts = [
            parse(f"#nvvm.mma_layout<{'row' if x.layout.is_along_sum == y else 'col'}>")
            for x, y in zip(slots, (True, False))
        ]
        descriptors = [
            [
                [
                    self._descriptor(slots[0], left, top, at),
                    self._descriptor(slots[1], right, self._left, at),
                ]
                for top in self._rows
            ]
            for left, right in pieces
            for at in range(0, self.step.depth, depth)
        ]
        self._nvvm.wgmma_fence_aligned()
        for number, pairs in enumerate(descriptors):
            kept = parse(f"#nvvm.wgmma_scale_out<{'one' if is_added or number else 'zero'}>")
            state = [
                self._nvvm.wgmma_mma_async(
                    sums.type, sums, *pair, shape, *types, kept, *signs, *layouts
                )
                for sums, pair in zip(state, pairs)
            ]
        self._nvvm.wgmma_commit_group_sync_aligned()
        meanwhile()
        self._nvvm.wgmma_wait_group_sync_aligned(self.lag)
        return state

    def _descriptor(self, slot: Slot, piece: int, index: Size, step: int) -> ir.Value:
        """In chunks: the start, the stride of panels, and that of 8 lines. Then the swizzle."""
        layout, writer = slot.layout, self.block.writer
        assert isinstance(layout, Swizzled)
        base = writer.once(
            ("base", slot.buffer),
            lambda: op("arith.shrui", memref.extract_aligned_pointer_as_index(slot.buffer), 4),
        )
        start = slot.start + piece * layout.cells + layout.unswizzled(index, step)
        chunks = op("arith.addi", base, writer.write(start * self._cell_bytes // CHUNK_BYTES))
        panels = 1 if layout.is_along_sum else layout.panel_bytes // CHUNK_BYTES
        low = op("arith.addi", convert("arith.index_cast", chunks, integer_type(32)), panels << 16)
        high = 8 * layout.line_bytes // CHUNK_BYTES | _SWIZZLE_MODES[layout.line_bytes] << 30
        return op("arith.ori", convert("arith.extui", low, integer_type(64)), high << 32)


class SplitTile(WarpgroupTile):
    """For float32, as the sum of a high and a low TF32. The product of two lows is left out.

    Tensor cores round their sums toward zero, which would add up to a bias. So each turn starts
    from nothing, and its outcome joins the totals by plain additions.
    """

    def __init__(self, block: Block, step: Multiply, element: ir.Type, half: str | None) -> None:
        super().__init__(block, step, element, half)
        self.cell, self._kind, self._cell_bytes = element, "tf32", 4
        self.lag = 0

    def layout(self, side: int, is_along_sum: bool) -> Layout:
        return Swizzled(side, self.step.depth, 4, True)

    def stored(self, value: ir.Value) -> Values:
        """An infinity is all in the low piece, which never meets the other's low piece of 0."""
        bits, size = convert("arith.bitcast", value, integer_type(32)), op("math.absf", value)
        rounded = select(
            compare("olt", size, _ROUNDS_TO_INFINITY), op("arith.addi", bits, _HALF_A_TF32), bits
        )
        kept = select(
            compare("oeq", size, math.inf), constant(_SIGN_AND_ONE, bits.type), _TF32_BITS
        )
        high = emit("arith.bitcast", op("arith.andi", rounded, kept), to=value.type)
        return [high, op("arith.subf", value, high)]

    def start(self, sums: Values) -> Values:
        return sums

    def multiply(
        self, slots: Sequence[Slot], state: Values, meanwhile: Chore = lambda: None
    ) -> Values:
        small_first = [(_LOW, _HIGH), (_HIGH, _LOW), (_HIGH, _HIGH)]
        terms = super().finish(self._issue(slots, super().start([]), small_first, False, meanwhile))
        return [op("arith.addf", *pair) for pair in zip(state, terms)]

    def finish(self, state: Values) -> Values:
        return state
