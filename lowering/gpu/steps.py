"""The steps that put a kernel's loops on blocks and threads. A part's schedule ends with one."""

from dataclasses import dataclass, replace
from typing import ClassVar

from mlir import ir

from dlcomp.errors import require
from dlcomp.lowering.emit import element_bytes
from dlcomp.lowering.gpu.grid import MOST_THREADS, REGISTERS, WARP, WARPGROUP
from dlcomp.lowering.gpu.matmul.layouts import BANKS_BYTES, Padded
from dlcomp.lowering.schedule.matmul import Matmul, matmul_of
from dlcomp.lowering.schedule.nest import Mode, Nest
from dlcomp.lowering.schedule.steps import Step
from dlcomp.target.gpus import Gpu

MMA_ROWS, MMA_COLUMNS, MMA_DEPTH = 16, 8, 16
"""The shape of one matmul on a tensor core."""
WGMMA_ROWS, WGMMA_BYTES, _MOST_WGMMA_COLUMNS = 64, 32, 256
"""The same for four of them together, whose depth is in bytes."""
MOST_SPLITS = 512
REGISTERS_PER_BLOCK = 65536
_SPARE_REGISTERS = 40
"""For addresses and the epilogue."""


@dataclass(frozen=True)
class Spread(Step, stored_as="spread"):
    """Gives each iteration of the shared loops `lanes` of a block's `threads`.

    Those divide the other loops between them, and combine their results. They are one thread, a
    warp, or the whole block. A thread takes runs of up to `width` adjacent iterations. With more
    than one of `splits`, so many times the lanes share them, and each stage is a launch.
    """

    threads: int
    lanes: int
    width: int = 1
    splits: int = 1

    def apply(self, nest: Nest) -> Nest:
        _check_threads(self.threads)
        require(self.lanes in (1, WARP, self.threads), "the lanes are a thread, a warp or a block")
        require(self.width in (1, 2, 4, 8, 16), "the width is a power of two up to 16")
        _check_splits(self.splits, nest)
        return _mapped(nest, self)


@dataclass(frozen=True)
class Multiply(Step, stored_as="multiply"):
    """Gives each block `rows` by `columns` of a matmul, and each thread a tile of those.

    The threads fetch `depth` steps of both operands into shared memory together. With more than
    one of `buffers`, they fetch later steps while they multiply these. With more than one of
    `splits`, so many blocks share the sum, and a second launch adds up their parts.
    """

    rows: int
    columns: int
    depth: int
    tile_rows: int
    tile_columns: int
    buffers: int
    splits: int = 1

    team: ClassVar[int] = 1
    """How many threads have a tile together."""
    is_narrow: ClassVar[bool] = False
    """Whether the operands stay 16 bits wide."""
    pieces: ClassVar[int] = 1
    """How many numbers in shared memory stand for one of an operand."""

    @property
    def threads(self) -> int:
        return self.team * (self.rows // self.tile_rows) * (self.columns // self.tile_columns)

    def runs_on(self, gpu: Gpu) -> bool:
        return True

    def shared_bytes(self, element: ir.Type) -> int:
        cells = sum(Padded(side, self.depth).cells for side in (self.rows, self.columns))
        return self.buffers * cells * element_bytes(element)

    def registers(self, matmul: Matmul) -> int:
        """Of a thread: its sums, the operands in use, and those on their way."""
        fetched = (self.rows + self.columns) * self.depth // self.threads
        values = self.pieces * self.rows * self.columns // self.threads + self._operands
        values += fetched // 2 if self.is_narrow else fetched
        return values * max(1, element_bytes(matmul.element) // 4) + _SPARE_REGISTERS

    @property
    def _operands(self) -> int:
        return 2 * (self.tile_rows + self.tile_columns)

    def check(self, matmul: Matmul) -> None:
        counts = self.rows, self.columns, self.depth, self.tile_rows, self.tile_columns
        require(all(x > 0 and x.bit_count() == 1 for x in counts), "sizes must be powers of two")
        require(
            self.tile_rows <= self.rows and self.tile_columns <= self.columns, "a tile is too large"
        )
        require(self.buffers >= 1, "there is at least one buffer")
        _check_threads(self.threads)
        is_even = min(self.rows, self.columns) * self.depth >= self.threads
        require(is_even, "each thread must have some of both operands to fetch")
        most = min(REGISTERS, REGISTERS_PER_BLOCK // self.threads)
        require(self.registers(matmul) <= most, "it needs too many registers")

    def apply(self, nest: Nest) -> Nest:
        matmul = matmul_of(nest)
        require(matmul is not None, "this is no sum of the products of rows and columns")
        assert matmul is not None
        _check_splits(self.splits, nest)
        self.check(matmul)
        return _mapped(nest, self)


@dataclass(frozen=True)
class Mma(Multiply, stored_as="mma"):
    """As `Multiply`, for half floats on tensor cores. A tile is a warp's."""

    team, is_narrow = WARP, True

    def runs_on(self, gpu: Gpu) -> bool:
        return gpu.has_mma

    def shared_bytes(self, element: ir.Type) -> int:
        return self.buffers * (self.rows + self.columns) * self.depth * 2

    @property
    def _operands(self) -> int:
        return (self.tile_rows + self.tile_columns) // 4

    def check(self, matmul: Matmul) -> None:
        require(matmul.half is not None, "both operands must be float16, or both bfloat16")
        sides = zip(
            (self.tile_rows, self.tile_columns, self.depth), (MMA_ROWS, MMA_COLUMNS, MMA_DEPTH)
        )
        require(all(x >= least for x, least in sides), "a tile is at least 16 by 8, and 16 deep")
        super().check(matmul)


@dataclass(frozen=True)
class Wgmma(Multiply, stored_as="wgmma"):
    """As `Mma`, on Hopper. A tile is that of four warps."""

    team, is_narrow = WARPGROUP, True

    def runs_on(self, gpu: Gpu) -> bool:
        return gpu.has_wgmma

    def shared_bytes(self, element: ir.Type) -> int:
        return self.buffers * (self.rows + self.columns) * self.pieces * self._depth_bytes

    @property
    def _depth_bytes(self) -> int:
        return self.depth * (2 if self.is_narrow else 4)

    @property
    def _operands(self) -> int:
        return 0

    def check(self, matmul: Matmul) -> None:
        if self.is_narrow:
            require(matmul.half is not None, "both operands must be float16, or both bfloat16")
        require(isinstance(matmul.element, ir.F32Type), "the sum must be of float32")
        require(self.tile_rows >= WGMMA_ROWS, f"a tile has at least {WGMMA_ROWS} rows")
        least = 16 if self.tile_columns == self.columns else 64
        require(
            least <= self.tile_columns <= _MOST_WGMMA_COLUMNS,
            "a tile has 64 to 256 columns, or from 16 on if they are all of the block's",
        )
        require(WGMMA_BYTES <= self._depth_bytes <= BANKS_BYTES, "the depth is 32 to 128 bytes")
        super().check(matmul)


@dataclass(frozen=True)
class SplitWgmma(Wgmma, stored_as="split_wgmma"):
    """As `Wgmma`, for float32. Each operand is split in two TF32s, which takes three products."""

    is_narrow, pieces = False, 2


@dataclass(frozen=True)
class Attend(Step, stored_as="attend"):
    """Flash attention: a block takes its fused rows through `keys` at a time, and stores no scores.

    All three parts have this step. `by` names the step whose instructions multiply.
    """

    keys: int
    by: str

    def apply(self, nest: Nest) -> Nest:
        rows = nest.band[-1] if nest.band else 0
        require(rows in (64, 128), "it must follow a 'band' of 64 or 128 rows")
        require(self.keys in (32, 64, 128), "it takes 32, 64 or 128 keys at a time")
        require(issubclass(Step.kinds.get(self.by, Step), Multiply), f"{self.by} does not multiply")
        return _mapped(nest, self)


def _check_threads(count: int) -> None:
    is_whole = count % WARP == 0 and 0 < count <= MOST_THREADS
    require(is_whole, f"a block is whole warps, and at most {MOST_THREADS} threads")


def _check_splits(count: int, nest: Nest) -> None:
    require(1 <= count <= MOST_SPLITS, f"there are 1 to {MOST_SPLITS} splits")
    require(count == 1 or not nest.fused, "parts that are fused cannot be split")


def _mapped(nest: Nest, step: Step) -> Nest:
    is_plain = all(x.mode is Mode.SERIAL or x.name in nest.fused for x in nest.loops)
    require(is_plain and nest.mapping is None, "the loops have been given their roles already")
    return replace(nest, mapping=step)
