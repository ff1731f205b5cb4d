"""Writes the body of a kernel whose op has a generator here."""

from collections.abc import Callable
from typing import Any

from mlir import ir

from dlcomp.dialects.core import Op, Tensor
from dlcomp.dialects.dlgraph.attention import AttentionGradient
from dlcomp.dialects.dlgraph.blocks import BlockGather, BlockMatmul, PanelMatmul
from dlcomp.dialects.dlgraph.paged_cache import AppendToCache, PagedAttention
from dlcomp.dialects.dlgraph.sequential import Argsort, Cumulative, Scatter
from dlcomp.dialects.symbolic import emit
from dlcomp.errors import require
from dlcomp.lowering.host import abi
from dlcomp.lowering.ukernels.attention_gradient import write_attention_gradient
from dlcomp.lowering.ukernels.block_matmul import BlockMatmulWriter
from dlcomp.lowering.ukernels.cumulative import write_cumulative
from dlcomp.lowering.ukernels.paged_attention import AttentionWriter, write_append
from dlcomp.lowering.ukernels.panel_matmul import write_panel_matmul
from dlcomp.lowering.ukernels.panels import write_gather
from dlcomp.lowering.ukernels.scatter import write_scatter
from dlcomp.lowering.ukernels.sort import SortWriter
from dlcomp.lowering.ukernels.writer import KernelWriter
from dlcomp.target.cpu import Target

GENERATORS: dict[type[Op], Callable[[Any, ir.Value, KernelWriter], None]] = {
    BlockMatmul: lambda *given: BlockMatmulWriter(*given).write(),
    PanelMatmul: write_panel_matmul,
    BlockGather: write_gather,
    AppendToCache: write_append,
    PagedAttention: lambda *given: AttentionWriter(*given).write(),
    AttentionGradient: write_attention_gradient,
    Argsort: lambda *given: SortWriter(*given).write(),
    Cumulative: write_cumulative,
    Scatter: write_scatter,
}
"""Each takes the op, a pointer to its result, and the writer."""


def generate(source: Op, out: Tensor, target: Target) -> ir.Value:
    """`out`, with the result of `source` written to it."""
    require(target.device is None, f"{source.name} has no kernel for {target.device}")
    writer = KernelWriter(target)
    buffer = writer.buffer(out, is_written=True)
    GENERATORS[type(source)](source, abi.data_of(buffer), writer)
    marks = {"restrict": ir.UnitAttr.get(), "writable": ir.UnitAttr.get()}
    return emit("bufferization.to_tensor", buffer, to=out.value.type, **marks)
