"""Registers the declared ops with MLIR, through IRDL."""

import functools
from typing import get_args, get_origin, get_type_hints

from mlir import ir
from mlir.dialects import irdl

from dlcomp.dialects.core.bindings import provide_dialect_module
from dlcomp.dialects.core.declare import DECLARED, Composite, Op

_SINGLE, _OPTIONAL, _VARIADIC = irdl.Variadicity


def register_dialects() -> None:
    definitions = _definitions(tuple(DECLARED.items()))  # type: ignore[arg-type]  # Classes hash.
    irdl.load_dialects(ir.Module.parse(definitions))


@functools.lru_cache(maxsize=1)
def _definitions(declared: tuple[tuple[str, type[Op]], ...]) -> str:
    """As text, which serves any context and is read far sooner than it is built."""
    upstream = {"tensor"}
    module = ir.Module.create()
    dialects: dict[str, ir.Block] = {}
    for spelling, cls in declared:
        dialect, _, name = spelling.partition(".")
        if dialect in upstream:
            continue
        if dialect not in dialects:
            provide_dialect_module(dialect)
            dialects[dialect] = irdl.dialect(dialect, ip=ir.InsertionPoint(module.body)).body
        with ir.InsertionPoint(irdl.operation_(name, ip=ir.InsertionPoint(dialects[dialect])).body):
            _constrain(cls, with_destination=spelling == cls.destination_name())
    return str(module)


def _constrain(cls: type[Op], *, with_destination: bool) -> None:
    """Only the structure: which operands and attributes there are. `Op.infer` checks the rest."""
    tensors = [name for name, codec in cls.codecs.items() if codec.label == "tensor"]
    tensors += ["out"] * with_destination
    # A constraint binds to one type, so each operand needs its own.
    operands = {name: (irdl.base(base_name="!builtin.tensor"), _SINGLE) for name in tensors}
    if any(codec.label == "sizes" for codec in cls.codecs.values()):
        operands["dynamic_sizes"] = irdl.is_(ir.TypeAttr.get(ir.IndexType.get())), _VARIADIC
    if operands:
        constraints, counts = zip(*operands.values(), strict=True)
        irdl.operands_(constraints, list(operands), counts)
    attributes = {name: codec.attribute for name, codec in cls.codecs.items() if codec.attribute}
    if attributes:
        irdl.attributes_([irdl.base(base_name=kind) for kind in attributes.values()], [*attributes])
    if (
        issubclass(cls, Composite)
        and get_origin(stated := get_type_hints(cls.infer).get("return")) is tuple
    ):
        names = [f"result{number}" for number in range(len(get_args(stated)))]
        irdl.results_([irdl.any() for _ in names], names, [_SINGLE] * len(names))
    else:
        irdl.results_([irdl.any()], ["result"], [_OPTIONAL])
