"""Writes a snippet as MLIR."""

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith

from dlcomp.dialects.core import OpSet, functions, locations, walk
from dlcomp.dialects.symbolic import emit
from dlcomp.lowering.emit import compare, constant, integer_type
from dlcomp.passes.infra.effects import erase, is_dead
from dlcomp.superoptimizer.ir.reading import IN_MATH, Piece
from dlcomp.superoptimizer.ir.snippets import Snippet


def type_of(width: int, shape: Sequence[int]) -> ir.Type:
    return ir.VectorType.get(shape, integer_type(width)) if shape else integer_type(width)


def write(snippet: Snippet, inputs: Sequence[ir.Value], shape: Sequence[int]) -> list[ir.Value]:
    """Gives the outputs. The snippet has no memory."""
    values = list(inputs)
    for name, width, used, number, flags in snippet.instructions:
        operands, to = [values[x] for x in used], type_of(width, shape)
        if name == "constant":
            values.append(constant(number, to))
        elif name in arith.CmpIPredicate.__members__:
            values.append(compare(name, *operands))
        elif name in ("mulhui", "mulhsi"):
            both = ir.Operation.create(f"arith.mul{name[-2:]}_extended", [to, to], operands)
            values.append(both.results[1])
        else:
            dialect = "math" if name in IN_MATH else "arith"
            values.append(emit(f"{dialect}.{name}", *operands, to=to, **_attributes(flags)))
    return [values[x] for x in snippet.outputs]


def write_function(name: str, snippet: Snippet, shape: Sequence[int] = ()) -> None:
    function = functions.create(name, [type_of(x, shape) for x in snippet.inputs])
    with ir.InsertionPoint(block := walk.body(function)):
        results = write(snippet, [*block.arguments], shape)
    functions.finish(function, results)


def replace(rewrites: Sequence[tuple[Piece, Snippet]]) -> None:
    """All are written before any piece goes, since one may use another's values."""
    successors: dict[ir.Value, ir.Value] = {}
    leftovers: list[ir.Operation] = []
    for piece, rewrite in rewrites:
        place = locations.fuse(x.location for x in piece.operations)
        with ir.InsertionPoint.after(piece.operations[-1]), place:
            types = (type_of(width, piece.shape) for width in rewrite.inputs)
            inputs = [*map(_cast, piece.inputs, types)]
            results = zip(piece.outputs, write(rewrite, inputs, piece.shape), strict=True)
            successors |= {old: _cast(new, old.type) for old, new in results}
        leftovers += [new.owner.operation for new, old in zip(inputs, piece.inputs) if new != old]
    for old, new in successors.items():
        while new in successors:
            new = successors[new]
        old.replace_all_uses_with(new)
    for operation in (x for piece, _ in rewrites for x in reversed(piece.operations)):
        sources = filter(None, map(walk.defining, operation.operands))
        leftovers += [x for x in sources if x.name == "arith.constant"]
        erase(operation)
    for operation in filter(is_dead, OpSet(leftovers)):
        erase(operation)


def _cast(value: ir.Value, to: ir.Type) -> ir.Value:
    """Between `index` and `i64`."""
    return value if value.type == to else emit("arith.index_cast", value, to=to)


def _attributes(flags: Sequence[str]) -> dict[str, ir.Attribute]:
    if "exact" in flags:
        return {"isExact": ir.UnitAttr.get()}
    text = f"#arith.overflow<{', '.join(flags)}>"
    return {"overflowFlags": ir.Attribute.parse(text)} if flags else {}
