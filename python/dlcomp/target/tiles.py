"""The shape of the register tile of a contraction: rows by vectors of accumulators."""

import math

from dlcomp.dialects.symbolic import Size
from dlcomp.target.cpu import Target

MOST_VECTORS = 4
FEWEST_LANES = 4
BLOCK_VECTORS = 2
"""Of a block of a convolution's channels."""
TYPICAL_ROWS = 128
"""What a dynamic count of rows is planned for."""
STRIDED_ROWS = 8
"""More rows of a plain matrix may need too many address registers, or ways of the L1 cache."""
FEW_ROWS = 4
"""A tile of fewer waits for its own multiply-adds, and so is no faster."""
PACKED_ROWS = 12
"""More take several tiles, which had better read a copy than pieces of a matrix's long rows."""
ROWS_TO_WIDEN = 48
"""So many repay converting half-float weights once, and not in each tile's registers."""
MOST_DOT_FEATURES = 8
"""Of a convolution whose lanes run along its sum."""
BAND_ROWS = 24
"""Of a kernel with several parts: a whole number of the usual tiles. More are no faster, and leave
fewer tasks for the threads."""
LONG_CHAIN = 12
"""In ops. A processor does not overlap many longer ones by itself."""
LONGEST_PANEL = 1 << 15
"""In steps of the sum, of one that a kernel packs for itself."""
MOST_PLAIN_BLOCKS = 64
"""Of a long sum. The totals of no more than these are added without compensation."""
LONGEST_PACKED_SUM = MOST_PLAIN_BLOCKS * LONGEST_PANEL // 2
_AS_FAST = 1.05
_WAY_BYTES = 4096
_SPARE_WAYS = 4


def channel_block(channels: int, lanes: int) -> int:
    """Channels that whole blocks do not divide are one block."""
    return channels if channels % (BLOCK_VECTORS * lanes) else BLOCK_VECTORS * lanes


def share_a_set(stride_bytes: int) -> bool:
    """Whether rows that lie so far apart all compete for one set of the L1 cache."""
    return stride_bytes > 0 and stride_bytes % _WAY_BYTES == 0


def rows_in_l1(stride_bytes: int) -> int:
    """How many rows that lie so far apart can each keep a line there, beside other data."""
    return _WAY_BYTES // math.gcd(stride_bytes, _WAY_BYTES) * _SPARE_WAYS


def most_rows(target: Target, vectors: int) -> int:
    """Beside the accumulators, one register holds each vector of the panel, and one a broadcast."""
    return max(1, (target.registers - vectors - 1) // vectors)


def step_cycles(target: Target, rows: int, vectors: int) -> float:
    """The time of one step along the summed axis."""
    return max(
        rows * vectors / target.fma_units,
        (rows + vectors) / target.loads_per_cycle,
        target.fma_latency,
    ) + _stream_cycles(target, vectors)


def waits_for_loads(target: Target, rows: int, vectors: int) -> bool:
    return (rows + vectors) / target.loads_per_cycle > rows * vectors / target.fma_units


def _stream_cycles(target: Target, vectors: int) -> float:
    """Loop overhead, and the part of reading the panel from the L2 cache that is not hidden."""
    is_a_line = target.vector_bytes == target.line_bytes  # Every load then misses the L1 cache.
    return 0.25 + vectors * (0.25 if is_a_line else 0.0625)


def sweep_cycles(target: Target, rows: int, tile_rows: int, vectors: int) -> float:
    """The time of one step for all `rows`, the last tile being smaller."""
    whole, rest = divmod(rows, tile_rows)
    last = step_cycles(target, rest, vectors) if rest else 0
    return whole * step_cycles(target, tile_rows, vectors) + last


def best_rows(target: Target, rows: Size, vectors: int, limit: int | None = None) -> int:
    most = min(most_rows(target, vectors), limit or target.registers)
    if not isinstance(rows, int):
        slowest = _AS_FAST * step_cycles(target, most, vectors) / most
        exact = [
            count
            for count in range(most, 0, -1)
            if rows % count == 0 and step_cycles(target, count, vectors) / count <= slowest
        ]
        return exact[0] if exact else most - most % FEW_ROWS * (most > 2 * FEW_ROWS)
    return min(
        range(min(most, max(rows, 1)), 0, -1),
        key=lambda tile_rows: (sweep_cycles(target, rows, tile_rows, vectors), rows % tile_rows),
    )


def panels_cycles(target: Target, rows: Size, columns: Size, lanes: int, vectors: int) -> float:
    """The time of one step for all panels, or for one vector if their count is dynamic."""
    row_count = max(rows, 1) if isinstance(rows, int) else TYPICAL_ROWS
    tile_rows = best_rows(target, row_count, vectors)
    if not isinstance(columns, int):
        return sweep_cycles(target, row_count, tile_rows, vectors) / vectors
    whole, rest = divmod(-(-columns // lanes), vectors)
    last = sweep_cycles(target, row_count, tile_rows, rest) if rest else 0
    return whole * sweep_cycles(target, row_count, tile_rows, vectors) + last


def image_cycles(target: Target, width: Size, vectors: int) -> float:
    """The time of one step for each pixel and vector. A tile takes several short lines."""
    if not isinstance(width, int):
        width = TYPICAL_ROWS
    pixels = width * max(1, most_rows(target, vectors) // width)
    rows = best_rows(target, pixels, vectors)
    return sweep_cycles(target, pixels, rows, vectors) / pixels / vectors


def best_vectors(target: Target, rows: Size, columns: Size, lanes: int) -> int:
    """The width of the panels of a matmul, in vectors."""
    # Dynamic sizes are most often powers of two, which only such panels divide.
    choices = range(1, MOST_VECTORS + 1) if isinstance(columns, int) else (1, 2)
    return min(choices, key=lambda vectors: panels_cycles(target, rows, columns, lanes, vectors))
