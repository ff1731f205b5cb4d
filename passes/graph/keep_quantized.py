"""Keeps 8-bit values as they are through ops that only move or pick them.

A quantizer puts a pair of Q and DQ after every op, often with the parameters of the pair before:

    DQ(Q(pad(DQ(q))))    =>    pad(DQ(q))
    Q(max_pool(DQ(q)))   =>    max_pool(q)
    Q(gather(DQ(q), i))  =>    gather(q, i)
    Q(concat(a, b))      =>    concat(Q(a), Q(b))
"""

from dataclasses import replace

from mlir import ir

from dlcomp.dialects.core import Tensor, dtypes, producer
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import Mul, Saturate
from dlcomp.dialects.dlgraph.movement import Concat, Gather, Pad
from dlcomp.dialects.dlgraph.reductions import Window
from dlcomp.passes.graph.quantized_values import Coding, as_quantized, as_quantizing
from dlcomp.passes.infra.matching import sole_producer, splat
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

round_trips, hoisting = Patterns("dlgraph"), Patterns("dlgraph")


@register_pass("keep-quantized")
def keep_quantized(root: ir.Operation) -> None:
    """Drops quantization that changes nothing, and pools and joins 8-bit values as such."""
    round_trips.apply(root)
    hoisting.apply(root)


def _codes(x: Tensor, coding: Coding) -> Tensor | None:
    """The 8-bit values that `x` stands for, if they are coded so."""
    if picked := producer(x, Gather):
        codes = _codes(picked.data, coding)
        return codes and replace(picked, data=codes).build()
    source = as_quantized(x)
    return source.values if source and Coding.of(source) == coding else None


@round_trips.pattern
def drop_round_trip(op: Mul) -> Tensor | None:
    outer = as_quantized(op.result)
    if outer is None or (quantizing := as_quantizing(outer.values)) is None:
        return None
    x, coding = quantizing
    is_undone = Coding.of(outer) == coding and not producer(x, Gather)  # Its codes are fewer bytes.
    return x if is_undone and _codes(x, coding) else None


@hoisting.pattern
def quantize_first(op: Saturate) -> Tensor | None:
    if (quantizing := as_quantizing(op.result)) is None:
        return None
    x, coding = quantizing
    if joined := sole_producer(x, Concat):
        return replace(joined, pieces=tuple(map(coding.quantize, joined.pieces))).build()
    if (pool := producer(x, Window)) and pool.kind == "max":
        codes = _padded_codes(pool.input, coding)
        return codes and replace(pool, input=codes).build()
    return _codes(x, coding)


def _padded_codes(x: Tensor, coding: Coding) -> Tensor | None:
    lowest, _ = dtypes.extremes(coding.dtype)
    pad = producer(x, Pad)
    if pad is None or (filler := splat(pad.value)) is None or not filler <= coding.real(lowest):
        return _codes(x, coding)
    codes = _codes(pad.input, coding)
    return codes and replace(pad, input=codes, value=build.constant(lowest, coding.dtype)).build()
