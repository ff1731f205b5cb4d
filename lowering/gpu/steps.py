"""The steps that put a kernel's loops on blocks and threads. A part's schedule ends with one."""

from dataclasses import dataclass, replace

from dlcomp.errors import require
from dlcomp.lowering.emit import element_bytes
from dlcomp.lowering.gpu.grid import MOST_THREADS, REGISTERS, SHARED_BYTES, WARP
from dlcomp.lowering.schedule.matmul import Matmul, matmul_of
from dlcomp.lowering.schedule.nest import Mode, Nest
from dlcomp.lowering.schedule.steps import Step

MMA_ROWS, MMA_COLUMNS, MMA_DEPTH = 16, 8, 16
"""The shape of one matmul on a tensor core."""
_SPARE_REGISTERS = 72
"""For addresses and the epilogue."""
_REGISTERS_PER_BLOCK = 65536


@dataclass(frozen=True)
class Spread(Step, stored_as="spread"):
    """Gives each iteration of the shared loops `lanes` of a block's `threads`.

    Those divide the other loops between them, and combine their results. They are one thread, a
    warp, or the whole block.
    """

    threads: int
    lanes: int

    def apply(self, nest: Nest) -> Nest:
        _check_threads(self.threads)
        require(self.lanes in (1, WARP, self.threads), "the lanes are a thread, a warp or a block")
        return _mapped(nest, self)


@dataclass(frozen=True)
class Multiply(Step, stored_as="multiply"):
    """Gives each block `rows` by `columns` of a matmul, and each thread a tile of those.

    The threads fetch `depth` steps of both operands into shared memory together. With 2 `buffers`,
    they fetch the next steps while they multiply these.
    """

    rows: int
    columns: int
    depth: int
    tile_rows: int
    tile_columns: int
    buffers: int

    @property
    def threads(self) -> int:
        return (self.rows // self.tile_rows) * (self.columns // self.tile_columns)

    def pitch(self, side: int) -> int:
        """Between two steps of the sum in shared memory. The padding spreads stores over banks."""
        return side + 4

    def cells(self, side: int) -> int:
        """Of one operand's buffer."""
        return self.depth * self.pitch(side)

    def shared_bytes(self, matmul: Matmul) -> int:
        cells = self.cells(self.rows) + self.cells(self.columns)
        return self.buffers * cells * element_bytes(matmul.element)

    def registers(self, matmul: Matmul) -> int:
        """Of a thread: its accumulators, the operands in use, and those on their way."""
        fetched = (self.rows + self.columns) * self.depth // self.threads
        values = self.rows * self.columns // self.threads + self._operands + 3 * fetched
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
        require(self.buffers in (1, 2), "there are 1 or 2 buffers")
        _check_threads(self.threads)
        is_even = min(self.rows, self.columns) * self.depth >= self.threads
        require(is_even, "each thread must have some of both operands to fetch")
        require(self.shared_bytes(matmul) <= SHARED_BYTES, "it needs too much shared memory")
        most = min(REGISTERS, _REGISTERS_PER_BLOCK // self.threads)
        require(self.registers(matmul) <= most, "it needs too many registers")

    def apply(self, nest: Nest) -> Nest:
        matmul = matmul_of(nest)
        require(matmul is not None, "this is no sum of the products of rows and columns")
        assert matmul is not None
        self.check(matmul)
        return _mapped(nest, self)


@dataclass(frozen=True)
class Mma(Multiply, stored_as="mma"):
    """As `Multiply`, on tensor cores. A tile is a warp's, and the operands stay 16 bits wide."""

    @property
    def threads(self) -> int:
        return WARP * super().threads

    def pitch(self, side: int) -> int:
        """Between two rows, or two columns."""
        return self.depth + 8

    def cells(self, side: int) -> int:
        return side * self.pitch(side)

    def shared_bytes(self, matmul: Matmul) -> int:
        return self.buffers * (self.cells(self.rows) + self.cells(self.columns)) * 2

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


def _check_threads(count: int) -> None:
    is_whole = count % WARP == 0 and 0 < count <= MOST_THREADS
    require(is_whole, f"a block is whole warps, and at most {MOST_THREADS} threads")


def _mapped(nest: Nest, step: Step) -> Nest:
    is_plain = all(x.mode is Mode.SERIAL or x.name in nest.fused for x in nest.loops)
    require(is_plain and nest.mapping is None, "the loops have been given their roles already")
    return replace(nest, mapping=step)
