"""A script as a model of its own, and that model as a function like the script."""

from collections.abc import Callable
from typing import Any

import numpy as np
from mlir import ir

from dlcomp.compiler.modules import new_entry
from dlcomp.dialects.core import Tensor, functions, walk
from dlcomp.dialects.core.context import Context, new_module
from dlcomp.dialects.core.lifetime import keep_while_in_use
from dlcomp.dialects.io.files import module_text
from dlcomp.errors import DlcompError
from dlcomp.frontend.tracing.values import is_tracing
from dlcomp.runtime.model import Model
from dlcomp.script.arguments import Leaf, check_constant, check_updatable, describe, flatten, holds
from dlcomp.script.definition import Definition
from dlcomp.script.invocation import call_in_model, emit_call
from dlcomp.script.plan import Plan
from dlcomp.script.semantics.numbers import BOOL
from dlcomp.script.translation.translator import Result, map_results, translate
from dlcomp.support.digest import short_key


class Standalone:
    """A module whose entry calls one script, which has no schedule yet."""

    def __init__(self, definition: Definition, arguments: dict[str, Any]) -> None:
        self.definition = definition
        self.signature, values = describe(arguments)
        if any(isinstance(x, Tensor) for x in values):
            raise DlcompError("the examples must be arrays or placeholders, not a model's tensors")
        with new_module() as self.module:
            translation = translate(definition, self.signature, values)
            leaves = self.signature.leaves
            entry = new_entry(
                [(x.name, x.kind.dtype, getattr(x.kind, "shape", ())) for x in leaves]
            )
            with ir.InsertionPoint(walk.body(entry)):
                _, ports = emit_call(translation, [*map(Tensor, walk.body(entry).arguments)])
            returned: list[int] = []
            map_results(lambda result: returned.append(result.port), translation.results)
            self.outputs = list(dict.fromkeys([*returned, *translation.updated.values()]))
            functions.finish(entry, [ports[port].value for port in self.outputs])
        self.results, self.updated = translation.results, translation.updated
        self.constants = translation.constants

    @property
    def key(self) -> str:
        """What a tuning log knows the script by, with these types."""
        (script,) = functions.scripts(self.module.operation)
        return short_key(
            "script", str(script.get_asm(use_local_scope=True, print_generic_op_form=True))
        )

    def finished(self, finish: Callable[[ir.Operation], None]) -> ir.Module:
        """A copy, on whose script `finish` has been called."""
        context = Context()
        context.weights = self.module.context.weights
        with context, ir.Location.unknown():
            module = ir.Module.parse(module_text(self.module))
            (script,) = functions.scripts(module.operation)
            finish(script)
        return keep_while_in_use(module)


class CompiledScript:
    """Native code that is called as the script is. Any number of threads may call it at once.

    In a traced function, it is the script with its schedule.
    """

    def __init__(self, source: Standalone, plan: Plan, model: Model) -> None:
        self.model = model
        """It takes each array and number among the arguments, and can be saved."""
        self._plan = plan
        self._definition, self._signature = source.definition, source.signature
        self._constants, self._updated = source.constants, source.updated
        self._outputs, self._results = source.outputs, source.results
        self._is_flat = all(isinstance(x, Leaf) for _, x in source.signature.parameters)

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        if is_tracing() and holds(Tensor, [*positional, *named.values()]):
            arguments = self._definition.bind(positional, named)
            return call_in_model(self._definition, arguments, self._plan.attach)
        leaves, values = self._signature.leaves, [*positional]
        if not self._is_flat or named or len(values) != len(leaves):
            values = flatten(self._signature, self._definition.bind(positional, named))
        for number, wanted in self._constants.items():
            check_constant(leaves[number].name, wanted, values[number])
        check_updatable(leaves, values, [*self._updated])
        given = self.model(*values)
        ports = dict(zip(self._outputs, [given] if len(self._outputs) == 1 else given))
        for number, port in self._updated.items():
            np.copyto(values[number], ports[port])
            ports[port] = values[number]
        return map_results(lambda result: _as_returned(ports[result.port], result), self._results)

    def __repr__(self) -> str:
        return f"<compiled script {self._definition.name}{self._definition.signature}>"


def _as_returned(array: Any, result: Result) -> Any:
    if (to := result.number_type) is None:
        return array
    return array.item() if to.is_weak or to == BOOL else array[()]
