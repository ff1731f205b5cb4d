"""The VJP of a script's call, from the backward function that its author supplied."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mlir import ir

from dlcomp.dialects.attributes import CUSTOM_GRADIENT
from dlcomp.dialects.core import Tensor, current_context, dtypes
from dlcomp.dialects.core.fields import integer
from dlcomp.dialects.dlgraph import build, scripts
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn.arrays import expect_shape
from dlcomp.frontend.tracing.values import tensor
from dlcomp.passes.autodiff.rules import zeros_like
from dlcomp.runtime.program import Placeholder
from dlcomp.script.arguments import Leaf, Signature
from dlcomp.script.definition import Definition
from dlcomp.script.translation.kernel import AsSize
from dlcomp.script.translation.translator import Result, Translation, map_results


def attach_gradient(
    call: ir.Operation,
    definition: Definition,
    signature: Signature,
    values: Sequence[Any],
    translation: Translation,
    kind: Callable[..., Tensor],
) -> None:
    """The VJP reads the operands from the call, which by then may be a copy in a loop."""
    ports = {x.number: n for n, x in enumerate(translation.interface.ports) if isinstance(x, Leaf)}
    sizes = {
        x.leaf.number: n for n, x in enumerate(translation.interface.ports) if isinstance(x, AsSize)
    }
    results: list[Result] = []
    map_results(results.append, translation.results)
    floats = [
        x
        for x in signature.leaves
        if isinstance(x.kind, Placeholder) and dtypes.kind(x.kind.dtype) == "float"
    ]

    def vjp(
        call: ir.Operation, given: Sequence[Tensor | None], wants: Callable[[Tensor], bool]
    ) -> Iterator[tuple[Tensor, Tensor]]:
        def argument(x: Any) -> Any:
            if isinstance(x, tuple):
                return tuple(map(argument, x))
            if isinstance(x, Leaf) and x.number in sizes:
                size = current_context().analysis.size(call.operands[sizes[x.number]])
                return kind(build.scalar(size, x.kind.dtype).value)
            if isinstance(x, Leaf):
                return (
                    kind(call.operands[ports[x.number]]) if x.number in ports else values[x.number]
                )
            return x

        # A result that is an argument as it came has had its gradient by another way.
        outer = dict(zip(scripts.written_by(call), given))
        seeds = [
            outer.pop(x.port, None) or zeros_like(Tensor(call.operands[x.port])) for x in results
        ]
        assert definition.backward is not None
        found = definition.backward(
            *(argument(x) for _, x in signature.parameters), *(kind(x.value) for x in seeds)
        )
        cotangents = list(found) if isinstance(found, tuple | list) else [found]
        what = f"the gradient of the script {definition.name}"
        if len(cotangents) != len(floats):
            raise DlcompError(f"{what} must give {len(floats)} values, not {len(cotangents)}")
        supplied = {leaf.number: x for leaf, x in zip(floats, cotangents)}
        for leaf in signature.leaves:
            if leaf.number in ports and wants(x := Tensor(call.operands[ports[leaf.number]])):
                if not isinstance(cotangent := supplied.get(leaf.number), Tensor):
                    raise DlcompError(f"{what} gives none for '{leaf.name}'")
                yield x, expect_shape(build.cast(tensor(cotangent), x.dtype), what, *x.shape)

    rules = current_context().gradient_rules
    call.attributes[CUSTOM_GRADIENT] = integer(len(rules))
    rules.append(vjp)
