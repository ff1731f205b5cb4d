"""What `@script` makes of a function."""

import ast
import functools
import linecache
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from mlir import ir

from dlcomp.dialects.core import Tensor
from dlcomp.errors import DlcompError
from dlcomp.frontend import custom_operators
from dlcomp.runtime.program import Placeholder
from dlcomp.script.arguments import holds
from dlcomp.script.compiled import CompiledScript, Standalone
from dlcomp.script.custom import CustomOperator
from dlcomp.script.definition import Definition
from dlcomp.script.invocation import call_in_model
from dlcomp.script.plan import Plan
from dlcomp.script.schedule import Schedule, plan_of
from dlcomp.script.semantics.emulation import Emulator
from dlcomp.script.semantics.keywords import KEYWORDS
from dlcomp.script.source import ScriptError, Source
from dlcomp.support.digest import digest

BackwardT = TypeVar("BackwardT", bound=Callable[..., Any])


class Script(Definition):
    """A kernel. Called on arrays, it runs as Python; called on a model's tensors, it joins it.

    Called on placeholders, it gives its `schedule`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        functools.update_wrapper(self, function, updated=())
        self._emulator = Emulator(self)

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        arguments = self.bind(positional, named)
        if holds(Tensor, [*arguments.values()]):
            return call_in_model(self, arguments, Plan().attach)
        if holds(Placeholder, [*arguments.values()]):
            return Schedule(Standalone(self, arguments), "host")
        return self._emulator.run(arguments, is_outermost=True)

    def emulate_inner(self, /, *positional: Any, **named: Any) -> Any:
        return self._emulator.run(self.bind(positional, named), is_outermost=False)

    def schedule(self, /, *examples: Any, target: str = "host", **named: Any) -> Schedule:
        """The loops as they are written, for arguments like `examples`."""
        return Schedule(Standalone(self, self.bind(examples, named)), target)

    def compile(
        self,
        /,
        *examples: Any,
        target: str = "host",
        threads: int | None = None,
        cache: bool = True,
        **named: Any,
    ) -> CompiledScript:
        """Native code for arguments like `examples`: arrays, placeholders, numbers and lists.

        `tuning=` names a log of `dlcomp.tune`, unless the script has a parameter of that name.
        """
        log = None if "tuning" in self.signature.parameters else named.pop("tuning", None)
        schedule = self.schedule(*examples, target=target, **named)
        schedule = schedule if log is None else schedule.tuned(log, threads)
        return schedule.compile(threads=threads, cache=cache)

    def lower(self, /, *examples: Any, **named: Any) -> ir.Module:
        """The IR that `compile` starts from."""
        return self.schedule(*examples, **named).lower()

    def register(self, name: str, *, domain: str, schedule: Schedule | None = None) -> None:
        """Makes this the meaning of the ONNX operator `name` of `domain`, for later compiles."""
        if not isinstance(schedule, Schedule | None):
            raise DlcompError(
                f"schedule must come from {self.name}.schedule(...), not {schedule!r}"
            )
        custom_operators.register(
            domain, name, CustomOperator(self, plan_of(schedule) if schedule else Plan())
        )

    def gradient(self, backward: BackwardT) -> BackwardT:
        """Decorates what `grad` goes back through this script by: another, or a traced function.

        It takes this one's arguments and then the gradient of each result, and gives a gradient, or
        None, for each argument that is an array of floats.
        """
        self.backward = backward
        return backward

    def __reduce__(self) -> tuple[Any, ...]:
        """By its text, since a compile's own process does not import the user's modules."""
        parameters = self.signature.parameters.values()
        plain = self.signature.replace(
            parameters=[x.replace(annotation=x.empty) for x in parameters],
            return_annotation=self.signature.empty,
        )
        return _rebuild, (self.source, plain), (self.snapshot(), self.backward)

    def __setstate__(self, state: tuple[dict[str, Any], Callable[..., Any] | None]) -> None:
        captured, self.backward = state
        self.function.__globals__.update(captured)

    def __repr__(self) -> str:
        return f"<script {self.name}{self.signature}>"


def _rebuild(source: Source, signature: Any) -> Script:
    name, namespace = source.parse().name, dict[str, Any]()
    exec(f"def {name}(): pass", namespace)
    rebuilt = Script(namespace.pop(name))
    rebuilt.source, rebuilt.signature = source, signature
    return rebuilt


def script(function: Callable[..., Any]) -> Script:
    """Makes a function a kernel, in which the keywords need no import."""
    return function if isinstance(function, Script) else Script(function)


def parse(text: str, names: Mapping[str, Any] | None = None) -> Script:
    """The last function in `text`, as a script. The others are scripts too, and it may call them.

    The text is run as a module is, but without its decorators. `names` are its first globals.
    """
    if not isinstance(text, str):
        raise DlcompError(f"parse takes source text, not {type(text).__name__}")
    text = textwrap.dedent(text)
    file = f"<script {digest(text.encode(errors='replace'))[:8]}>"
    try:
        module = ast.parse(text, file)
        definitions = [x for x in module.body if isinstance(x, ast.FunctionDef)]
        for definition in definitions:
            definition.decorator_list = []
        code = compile(module, file, "exec")
    except (SyntaxError, ValueError) as error:
        place = f"{getattr(error, 'lineno', None) or 1}:{getattr(error, 'offset', None) or 1}"
        raise ScriptError(f"{file}:{place}: {error.args[0]}") from None
    if not definitions:
        raise ScriptError(f"{file}:1:1: the text defines no function")
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    namespace = KEYWORDS | dict(names or {})
    exec(code, namespace)
    for definition in definitions:
        namespace[definition.name] = script(namespace[definition.name])
    result: Script = namespace[definitions[-1].name]
    return result
