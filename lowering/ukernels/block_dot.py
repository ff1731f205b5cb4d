"""Exact sums of products of unsigned weights with int8, four pairs to a lane, on any CPU."""

from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.dlgraph.block_formats import byte_mask
from dlcomp.dialects.symbolic import emit
from dlcomp.lowering.codegen.dots import as_elements, byte_pair_sums, emit_dot, widened, with_signs
from dlcomp.lowering.emit import integer_type, op
from dlcomp.target.cpu import Target
from dlcomp.target.microkernels import REDUCED_INT8

_SIGN = 0x80
_PAIR_LIMIT = 2**15 - 1


@dataclass
class Sum:
    wide: ir.Value
    narrow: ir.Value | None = None
    """Of 16 bits, with `terms` pairs that are not yet in `wide`."""
    terms: int = 0

    def total(self) -> ir.Value:
        if self.narrow is not None:
            self.wide = op("arith.addi", self.wide, widened(self.narrow))
            self.narrow, self.terms = None, 0
        return self.wide


def _now(value: ir.Value) -> ir.Value:
    """LLVM would put off the additions, and spill the products that wait for them."""
    text = {"asm_string": ir.StringAttr.get(""), "constraints": ir.StringAttr.get("=v,0")}
    return emit("llvm.inline_asm", value, has_side_effects=ir.UnitAttr.get(), **text)


class BlockDot:
    def __init__(self, target: Target, bits: int) -> None:
        self.kernel = target.microkernel_for(REDUCED_INT8)
        self.name = self.kernel.name if self.kernel else None
        self.shift = _SIGN if bits == 8 and self.name in ("sdot", "pmaddubsw") else 0
        """What is taken from each weight, since the instruction cannot have it as it is."""
        self.most_terms = max(_PAIR_LIMIT // (2 * 127 * 2**bits), 1)

    def operand(self, weights: ir.Value) -> ir.Value:
        return op("arith.xori", weights, _SIGN * byte_mask(1)) if self.shift else weights

    def add(self, to: Sum, weights: ir.Value, data: ir.Value) -> None:
        """`weights` is an `operand`."""
        if self.kernel is not None and self.kernel.intrinsic:
            to.wide = emit_dot(self.kernel, to.wide, weights, data)
        elif self.name == "pmaddubsw":
            self._add_pairs(to, *(as_elements(x, integer_type(8)) for x in (weights, data)))
        else:
            for low in range(0, 32, 8):
                weight = op("arith.andi", op("arith.shrui", weights, low), 0xFF)
                value = op("arith.shrsi", op("arith.shli", data, 24 - low), 24)
                to.wide = op("arith.addi", to.wide, op("arith.muli", weight, value))

    def _add_pairs(self, to: Sum, weights: ir.Value, data: ir.Value) -> None:
        if self.shift:
            weights, data = op("math.absi", weights), with_signs(data, weights)
        pairs = byte_pair_sums(weights, data)
        to.narrow = pairs if to.narrow is None else _now(op("arith.addi", to.narrow, pairs))
        to.terms += 1
        if to.terms == self.most_terms:
            to.total()
