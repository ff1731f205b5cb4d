"""Builds each function again: in `dlgraph` where that has a form, and else as calls of kernels."""

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import linalg

from dlcomp.dialects.core import DECLARED, Tensor, current_context, dtypes, functions, walk
from dlcomp.dialects.core.locations import LocatedError, located
from dlcomp.dialects.dlgraph import build, control, scripts
from dlcomp.dialects.dlgraph.movement import retype
from dlcomp.dialects.symbolic import SizeWriter
from dlcomp.errors import require
from dlcomp.frontend.mlir import elementwise, kernels, tensors
from dlcomp.frontend.mlir.constants import Constants
from dlcomp.frontend.mlir.elementwise import Unraisable, dtype_of
from dlcomp.frontend.mlir.structured import Structured, require_all
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.rewrite import copy_op


def _tensor_type(to: ir.Type) -> ir.Type:
    require(not isinstance(to, ir.VectorType), f"a function must take and give tensors, not {to}")
    element = dtypes.to_mlir(dtype_of(to))
    return ir.RankedTensorType.get(getattr(to, "shape", []), element)


def _is_low_level(value: ir.Value) -> bool:
    return isinstance(value.type, ir.VectorType | ir.MemRefType | ir.UnrankedMemRefType)


def _is_ours(operation: ir.Operation) -> bool:
    is_declared = operation.name in DECLARED and not operation.name.startswith("tensor.")
    return is_declared or scripts.is_call(operation)


def _is_kernel(loop: ir.Operation) -> bool:
    """Whether it works on elements or tiles, and not on whole tensors."""
    inside = walk.nested(loop)
    if any(_is_ours(x) or x.name == "func.call" for x in inside):
        return False
    for insertion in (x for x in inside if x.name == "tensor.insert_slice"):
        sizes = ir.DenseI64ArrayAttr(insertion.attributes["static_sizes"])
        if [*sizes][1:] != insertion.result.type.shape[1:]:
            return True
    return loop.name != "scf.if" and not any(x.name.startswith("linalg.") for x in inside)


class Converter:
    """Each value becomes a tensor, which is of rank 0 for a scalar."""

    def __init__(self, constants: Constants, *, on_device: bool) -> None:
        self.constants, self.on_device = constants, on_device
        self.values: dict[ir.Value, Tensor] = {}

    def function(self, old: ir.Operation) -> None:
        name, signature, block = functions.name_of(old), functions.type_of(old), walk.body(old)
        with located(old.location), ir.InsertionPoint(old):
            require(len(walk.blocks(old)) == 1, f"the branches of @{name} have no form in scf")
            old.attributes["sym_name"] = ir.StringAttr.get(f"{name}.upstream")
            inputs = [*map(_tensor_type, signature.inputs)]
            new = functions.create(name, inputs, private="sym_visibility" in old.attributes)
            arguments = [*map(Tensor, walk.body(new).arguments)]
            self.values = dict(zip(block.arguments, arguments))
            with ir.InsertionPoint(walk.body(new)):
                results, updated = self._body(block)
                pairs = zip(results, map(_tensor_type, signature.results), strict=True)
                results = [retype(x, to) for x, to in pairs]
                results += [retype(x, inputs[number]) for number, x in updated.items()]
            functions.finish(new, [x.value for x in results])
            for group, count in (("arg", len(inputs)), ("res", len(results))):
                functions.set_port_attributes(new, group, _own_attributes(old, group, count))
            functions.mark_state(new, {x: n for n, x in enumerate(updated, len(signature.results))})
        erase(old)

    def _body(self, block: ir.Block) -> tuple[list[Tensor], dict[int, Tensor]]:
        """The results, and by number the buffers among the arguments that it has written to."""
        *body, end = walk.operations(block)
        if not any(map(_is_low_level, [*block.arguments, *(y for x in body for y in x.results)])):
            return self._block(block, [self.values[x] for x in block.arguments]), {}
        for constant in (x for x in body if x.name == "arith.constant"):
            if isinstance(constant.result.type, ir.RankedTensorType):
                self._operation(constant)
        rest = [x for x in body if not any(result in self.values for result in x.results)]
        results, updated = self._as_kernel(rest, list(end.operands), block.owner.operation)
        return results, {ir.BlockArgument(x).arg_number: y for x, y in updated.items()}

    def _block(self, block: ir.Block, arguments: Sequence[Tensor]) -> list[Tensor]:
        self.values.update(zip(block.arguments, arguments, strict=True))
        *body, end = walk.operations(block)
        for operation in body:
            self._operation(operation)
        return [self.values[x] for x in end.operands]

    def _operation(self, operation: ir.Operation) -> None:
        with located(operation.location):
            try:
                with control.draft() as aside:
                    with ir.InsertionPoint(aside.block):
                        results = self._raise(operation)
                    aside.commit()
            except Unraisable:
                results, _ = self._as_kernel([operation], list(operation.results), operation)
            for old, new in zip(operation.results, results, strict=True):
                self.values[old] = new if _is_ours(operation) else tensors.stated(new, old.type)

    def _as_kernel(
        self, operations: list[ir.Operation], results: list[ir.Value], whole: ir.Operation
    ) -> tuple[list[Tensor], dict[ir.Value, Tensor]]:
        require(not self.on_device, f"this {whole.name} is compiled as loops, which needs a CPU")
        for inner in (y for x in operations for y in (x, *walk.nested(x))):
            if inner.name == "memref.get_global":
                with located(inner.location):
                    self.values[inner.result] = self.constants.of_global(inner)
            elif _is_ours(inner) or inner.name == "func.call":
                raise LocatedError(inner.location, f"cannot compile {inner.name} among loops")
        return kernels.call(operations, results, self.values)

    def _raise(self, operation: ir.Operation) -> Sequence[Tensor]:
        name = operation.name
        if any(map(_is_low_level, walk.values_within(operation))):
            raise Unraisable
        if _is_ours(operation):
            return self._copy(operation)
        if name in tensors.RULES:
            return [
                tensors.RULES[name](operation, *(self.values[x] for x in walk.reads(operation)))
            ]
        if name.startswith("linalg.") and (maps := linalg.get_indexing_maps(operation)):
            affine, outside = [ir.AffineMapAttr(x).value for x in maps], self.values.__getitem__
            return Structured(operation, affine, outside, self.constants).results()
        operands = [self.values[x] for x in operation.operands]
        match name:
            case "arith.constant":
                return [self.constants.read(operation.attributes["value"])]
            case "cf.assert":
                require_all(operands[0], operation)
                return []
            case "func.call":
                return self._call(operation, operands)
            case "scf.if" | "scf.for" | "scf.while" if not _is_kernel(operation):
                return getattr(self, f"_{name.partition('.')[2]}")(operation, operands)  # type: ignore[no-any-return]
        return [elementwise.compute(operation, operands)]

    def _copy(self, operation: ir.Operation) -> list[Tensor]:
        copies = {}
        for x in operation.operands:
            own, is_tensor = self.values[x], isinstance(x.type, ir.RankedTensorType)
            copies[x] = (
                retype(own, x.type).value if is_tensor else SizeWriter().write(build.item(own))
            )
        copy_op(operation, copies)
        size = current_context().analysis.size
        return [
            Tensor(x) if isinstance(x.type, ir.ShapedType) else build.scalar(size(x), dtypes.INT64)
            for x in map(copies.__getitem__, operation.results)
        ]

    def _call(self, call: ir.Operation, operands: list[Tensor]) -> list[Tensor]:
        passed = [retype(x, _tensor_type(y.type)).value for x, y in zip(operands, call.operands)]
        types = [_tensor_type(x.type) for x in call.results]
        return [*map(Tensor, functions.call(functions.callee_of(call), passed, types).results)]

    def _if(self, branch: ir.Operation, operands: list[Tensor]) -> list[Tensor]:
        then, *otherwise = walk.blocks(branch)
        return control.cond(
            build.item(operands[0]),
            lambda: self._block(then, []),
            lambda: self._block(otherwise[0], []) if otherwise else [],
        )

    def _for(self, loop: ir.Operation, operands: list[Tensor]) -> list[Tensor]:
        start, end, step, *initial = operands
        if "unsignedCmp" in loop.attributes:
            raise Unraisable
        build.check(build.item(build.less(0, step)), "the step of a loop must be positive")
        return control.while_loop(
            lambda state: build.less(state[0], end),
            lambda state: [state[0] + step, *self._block(walk.body(loop), state)],
            [start, *initial],
        )[1:]

    def _while(self, loop: ir.Operation, operands: list[Tensor]) -> list[Tensor]:
        """Its test may pass on other values than it takes, so it is run ahead."""
        test, body = walk.blocks(loop)
        return control.while_loop(
            lambda state: state[0],
            lambda state: self._block(test, self._block(body, state[1:])),
            self._block(test, operands),
        )[1:]


def _own_attributes(
    function: ir.Operation, group: str, count: int
) -> list[dict[str, ir.Attribute]]:
    signature = functions.type_of(function)
    given = len(signature.inputs if group == "arg" else signature.results)
    ports = (
        functions.port_attributes(function, group, n) if n < given else {} for n in range(count)
    )
    return [{x: y for x, y in port.items() if x.startswith("dlcomp.")} for port in ports]
