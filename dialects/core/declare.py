"""Declaring an op: one class, from which its registration, builder, verifier and folder derive."""

from __future__ import annotations

import dataclasses
import enum
import re
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, NoReturn, Self, TypeVar, dataclass_transform, get_type_hints

from mlir import ir

from dlcomp.dialects.core import dtypes, walk
from dlcomp.dialects.core.dtypes import Array
from dlcomp.dialects.core.fields import CODECS, Codec, Parts, Source
from dlcomp.dialects.core.tensor import Tensor, TensorType, current_context
from dlcomp.dialects.symbolic.sizes import Size
from dlcomp.errors import DlcompError
from dlcomp.support.lazy import lazy


class Trait(enum.Flag):
    """What passes may assume of an op."""

    __hash__ = object.__hash__  # Enum's is written in Python, and `Op.has` is called very often.

    PURE = enum.auto()
    """Depends on its operands alone: it may be merged, folded, moved down or deleted."""
    ALLOCATES = enum.auto()
    """May be deleted, but two of them are never the same."""
    COMMUTATIVE = enum.auto()
    ELEMENTWISE = enum.auto()
    """Its operands and its result all have the same axes."""
    VIEW = enum.auto()
    """Each element is found by index arithmetic alone, so it costs nothing to fuse."""
    REARRANGES = enum.auto()
    """Each element is a copy of one of the operands', whatever that is."""
    REDUCES = enum.auto()
    """Each element of the result needs a loop over its operands."""
    ROWWISE = enum.auto()
    """Reduces along one axis, and shares the outcome among the elements of that axis."""
    SEQUENTIAL = enum.auto()
    """Must visit elements in order, so it is a kernel of its own."""
    HOST = enum.auto()
    """Runs outside kernels, and so has no form with a destination."""
    DESTINATION = enum.auto()
    """Its last tensor operand is written to, and comes back as the result."""


class Op:
    """A view of an operation, or the description of one that `build` will create.

    An op that computes a tensor has two spellings: `dlgraph.add(a, b)` is a value, and
    `dltensor.add(a, b, out)` writes that value into `out`.
    """

    name: ClassVar[str]
    traits: ClassVar[Trait]
    codecs: ClassVar[dict[str, Codec]]

    operation: ir.Operation
    """Only on a view."""
    out: Tensor | None = None
    """The destination, on a view of the `dltensor` spelling."""

    def infer(self) -> TensorType | ir.Type | None:
        """The type of the result, if there is one. Raises if the op is not well formed.

        A plugin's `Composite` may give a tuple. `evaluate`, `decompose` and `build` then do too.
        """
        raise NotImplementedError

    def evaluate(self, *operands: Any) -> Any:
        """The op's meaning in NumPy. Its size fields hold plain ints by then."""
        raise NotImplementedError

    def evaluate_sizes(self, *operands: Any) -> Array | None:
        """As `evaluate`, on object arrays of symbolic sizes; None if that cannot be done."""
        return self.evaluate(*operands) if self.has(Trait.REARRANGES) else None

    def require(self, condition: bool, message: str) -> None:
        if not condition:
            self.refuse(message)

    def refuse(self, message: str) -> NoReturn:
        """For a message that takes time to write: shapes are inferred again and again."""
        raise DlcompError(f"{self.name}: {message}")

    @classmethod
    @cache
    def has(cls, trait: Trait) -> bool:
        return trait in cls.traits

    @classmethod
    @cache
    def destination_name(cls) -> str | None:
        """The spelling that takes an `out` operand. An op of `dltensor` has no other."""
        if cls.traits & (Trait.HOST | Trait.DESTINATION):
            return None
        dialect, _, name = cls.name.partition(".")
        return f"dltensor.{name}" if dialect in {"dlgraph", "dltensor"} else f"{cls.name}_into"

    @classmethod
    @cache
    def input_count(cls) -> int:
        """Of an op that has a destination, which is the operand after these."""
        return sum(codec.label == "tensor" for codec in cls.codecs.values())

    @classmethod
    @cache
    def has_sizes(cls) -> bool:
        return any(codec.label == "sizes" for codec in cls.codecs.values())

    def parts(self) -> Parts:
        parts = Parts()
        for name, codec in self.codecs.items():
            codec.write(parts, name, getattr(self, name))
        return parts

    @property
    def inputs(self) -> list[Tensor]:
        """The tensors that the op reads."""
        found: list[Tensor] = []
        for name, codec in self.codecs.items():
            if codec.label == "tensor":
                found.append(getattr(self, name))
            elif codec.label == "tensors":
                found += getattr(self, name)
        return found

    def mapped(
        self, tensor: Callable[[Tensor], Tensor], size: Callable[[Size], Size] = lambda size: size
    ) -> Self:
        """The description of a like op on other operands."""

        def convert(value: Any, label: str) -> Any:
            if label in {"tensors", "sizes"}:
                return tuple(map(tensor, value) if label == "tensors" else map(size, value))
            return tensor(value) if label == "tensor" else value

        fields = self.codecs.items()
        return type(self)(**{name: convert(getattr(self, name), c.label) for name, c in fields})

    @lazy
    def result(self) -> Tensor:
        return Tensor(self.operation.result)

    def create(self, out: Tensor | None = None) -> ir.Operation:
        """Checks the op and inserts it at the current insertion point."""
        return self.create_checked(self.infer(), out)

    def create_checked(self, inferred: Any, out: Tensor | None = None) -> ir.Operation:
        """As `create`, for a caller that has what `infer` gives."""
        parts, analysis = self.parts(), current_context().analysis
        name, results = self.name, each_result(inferred)
        if out is not None:
            name, results = str(self.destination_name()), [out.mlir_type]
            parts.tensors.append(out.value)
        operation = ir.Operation.create(
            name,
            [each.to_mlir() if isinstance(each, TensorType) else each for each in results],
            parts.tensors + analysis.values_of(parts.sizes) if parts.sizes else parts.tensors,
            parts.attributes,
            ip=ir.InsertionPoint.current,  # Raises if there is none: a detached op crashes later.
        )
        if isinstance(inferred, TensorType):
            analysis.record_shape(operation.result, inferred.shape)
        return operation

    def build(self) -> Tensor:
        results = self.create().results
        return Tensor(results[0]) if len(results) == 1 else tuple(map(Tensor, results))  # type: ignore[return-value]


def each_result(given: Any) -> list[Any]:
    """Of what `infer` or `evaluate` gives."""
    return [] if given is None else [*given] if type(given) is tuple else [given]


class Composite(Op):
    """An op that earns a kernel of its own, but means what its decomposition means."""

    def decompose(self) -> Tensor:
        raise NotImplementedError


OpT = TypeVar("OpT", bound=Op)

DECLARED: dict[str, type[Op]] = {}
"""Each op class under each of its spellings."""


@dataclass_transform(eq_default=False)
def declare(
    dialect: str, traits: Trait, name: str | None = None
) -> Callable[[type[OpT]], type[OpT]]:
    """Declares the class as an op of `dialect`, under its own name in snake case.

    If `dialect` is one of MLIR's, the op is borrowed: it keeps upstream's syntax and verifier.
    """

    def register(cls: type[OpT]) -> type[OpT]:
        fields = dataclasses.fields(dataclasses.dataclass(eq=False)(cls))  # type: ignore[arg-type]
        hints = get_type_hints(cls, include_extras=True)
        cls.name = f"{dialect}.{name or re.sub('(?<=.)(?=[A-Z])', '_', cls.__name__).lower()}"
        cls.traits = traits
        if Trait.ELEMENTWISE in traits and traits & (Trait.REDUCES | Trait.SEQUENTIAL):
            raise DlcompError(f"{cls.name} cannot be elementwise, since it works along an axis")
        if unknown := [field.name for field in fields if hints[field.name] not in CODECS]:
            hint = "no field is optional: have the importer supply a neutral value"
            raise DlcompError(f"field '{unknown[0]}' of {cls.name} has an unknown type", hint)
        cls.codecs = {field.name: CODECS[hints[field.name]] for field in fields}
        for spelling in filter(None, (cls.name, cls.destination_name())):
            if DECLARED.setdefault(spelling, cls) is not cls:
                raise DlcompError(f"the op {spelling} is declared twice")
        return cls

    return register


def view(operation: ir.Operation, size_of: Callable[[ir.Value], Size] | None = None) -> Op | None:
    """The declared op that `operation` is, if any. `size_of` reads its dynamic sizes.

    The compiler's own passes share views, so they change only a copy, such as `mapped` gives.
    """
    if (cls := DECLARED.get(operation.name)) is None:
        return None
    if size_of is not None or len(operation.results) != 1:
        return _read(cls, operation, list(operation.operands), size_of)
    views = current_context().analysis.views
    op = views.find(operation)
    if op is None and (op := _read(cls, operation, operands := list(operation.operands))):
        views.keep(operation, operands, op, has_sizes=cls.has_sizes())
    return op


def _read(
    cls: type[Op],
    operation: ir.Operation,
    operands: list[ir.Value],
    size_of: Callable[[ir.Value], Size] | None = None,
) -> Op | None:
    name = operation.name
    if name.startswith("tensor.") and not all(
        isinstance(x.type, ir.RankedTensorType) for x in (*operands, operation.result)
    ):
        return None  # Upstream's ops also take tensors of unknown rank.
    tensors = operands
    if cls.has_sizes():
        tensors = [value for value in operands if isinstance(value.type, ir.RankedTensorType)]
    sizes = map(size_of or current_context().analysis.size, operands[len(tensors) :])
    source = Source(operation, iter(tensors), sizes)
    op = cls(**{field: codec.read(source, field) for field, codec in cls.codecs.items()})
    op.operation = operation
    if name == cls.destination_name():
        op.out = Tensor(tensors[-1])
    return op


def producer(tensor: Tensor, cls: type[OpT]) -> OpT | None:
    """The op that gives `tensor`, if it is a `cls`."""
    operation = walk.defining(tensor.value)
    if operation is None or not issubclass(DECLARED.get(operation.name, object), cls):
        return None
    op = view(operation)
    return op if isinstance(op, cls) else None


def require_kind(op: Op, tensor: Tensor, *kinds: dtypes.Kind) -> None:
    if dtypes.kind(tensor.dtype) not in kinds:
        op.refuse(f"not defined on {tensor.dtype}")


def require_axis(op: Op, tensor: Tensor, axis: int) -> None:
    if not 0 <= axis < tensor.rank:
        op.refuse(f"there is no axis {axis} in {tensor.type}")


def require_same_dtype(op: Op, *tensors: Tensor) -> None:
    if len(found := dict.fromkeys(tensor.dtype for tensor in tensors)) != 1:
        op.refuse(f"operands must have one element type, not {' and '.join(map(str, found))}")


def common_size(op: Op, *sizes: Size) -> Size:
    """The best known of sizes that must be equal. Dynamic ones are taken on trust."""
    static = list(dict.fromkeys(size for size in sizes if isinstance(size, int)))
    if len(static) > 1:
        op.refuse(f"sizes {' and '.join(map(str, static))} must be equal")
    return static[0] if static else sizes[0]
