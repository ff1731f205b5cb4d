"""Changes that no pattern can express, each done in the one order that is safe."""

from collections.abc import Callable, Iterator

from mlir import ir

from dlcomp.dialects.core import Tensor, TensorType, current_context, functions, walk
from dlcomp.errors import DlcompError
from dlcomp.passes.infra.erased import is_erased


def visit(root: ir.Operation, *names: str) -> Iterator[ir.Operation]:
    """The ops that are inside `root` now, outer ones first, but for those erased on the way."""
    return (operation for operation in walk.nested(root, *names) if not is_erased(operation))


def interpose(
    tensor: Tensor,
    build: Callable[[Tensor], Tensor],
    where: Callable[[ir.Operation], bool] = lambda user: True,
) -> None:
    """Gives `build(tensor)` to the users that `where` accepts. What `build` adds keeps `tensor`."""
    uses = [(use.owner.operation, use.operand_number) for use in tensor.value.uses]
    if not (uses := [(user, number) for user, number in uses if where(user)]):
        return
    owner = tensor.value.owner
    is_argument = isinstance(owner, ir.Block)
    place = ir.InsertionPoint.at_block_begin if is_argument else ir.InsertionPoint.after
    with place(owner), tensor.value.location:
        replacement = build(tensor)
    for user, number in uses:
        user.operands[number] = replacement.value


def retype_argument(
    function: ir.Operation, number: int, to: TensorType, bind: Callable[[Tensor], Tensor]
) -> None:
    """Changes the function's type, then the block's argument; `bind` then restores the old type."""
    name, module = functions.name_of(function), function.parent
    calls = walk.nested(module, "func.call") if module is not None else []
    if any(functions.callee_of(call) == name for call in calls):
        raise DlcompError(f"cannot change an argument of @{name}, which has callers")
    signature, argument = functions.type_of(function), walk.body(function).arguments[number]
    inputs = list(signature.inputs)
    inputs[number] = to.to_mlir()
    functions.set_type(function, inputs, signature.results)
    argument.set_type(inputs[number])
    current_context().analysis.clear()
    interpose(Tensor(argument), bind)
