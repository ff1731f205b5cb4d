"""Pipelines in MLIR's textual form, in which our passes and upstream's mix."""

from __future__ import annotations

import difflib
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass

from mlir import ir
from mlir.passmanager import PassManager

from dlcomp.dialects.core import current_context, walk
from dlcomp.dialects.core.verify import from_mlir_error
from dlcomp.errors import DlcompError
from dlcomp.passes.infra.erased import keeping_erased_ops
from dlcomp.passes.infra.registry import PASSES, is_from_plugin, keeps_analysis_true

_WORKS_ON = {"convert-linalg-to-loops": "linalg.yield"}
"""Upstream's passes that fold the whole module, even if it lacks the op that their work has."""


@dataclass(frozen=True)
class Step:
    """`name{options}`, or `name(nested, ...)` to run steps on each op called `name`."""

    name: str
    options: str = ""
    nested: tuple[Step, ...] | None = None

    def __str__(self) -> str:
        if self.nested is not None:
            return f"{self.name}({','.join(map(str, self.nested))})"
        return f"{self.name}{{{self.options}}}" if self.options else self.name


Observer = Callable[[Step, ir.Operation], AbstractContextManager[object]]
"""Gives what to wrap around each run of a pass."""
Configure = Callable[[PassManager], None]
"""Sets the options of what runs one of upstream's passes."""


def parse_pipeline(text: str) -> list[Step]:
    steps = []
    for piece in _split_at_top_level(text):
        if match := re.fullmatch(r"([\w.-]+)\s*\((.*)\)", piece, re.DOTALL):
            steps.append(Step(match[1], nested=tuple(parse_pipeline(match[2]))))
        elif match := re.fullmatch(r"([\w.-]+)\s*(?:\{(.*)\})?", piece, re.DOTALL):
            steps.append(Step(match[1], match[2] or ""))
        else:
            raise DlcompError(f"cannot parse '{piece}' as a step of a pass pipeline")
    return steps


def _split_at_top_level(text: str) -> Iterator[str]:
    depth = start = 0
    for position, character in enumerate(text):
        depth += (character in "({") - (character in ")}")
        if character == "," and depth == 0:
            yield text[start:position].strip()
            start = position + 1
    if depth:
        raise DlcompError(f"the brackets of the pass pipeline '{text}' do not match")
    if start or text.strip():
        yield text[start:].strip()


def run_pipeline(
    root: ir.Operation,
    steps: Sequence[Step],
    observer: Observer = lambda *_: nullcontext(),
    configure: Configure = lambda _: None,
) -> None:
    with root.context as context, ir.Location.unknown(), ExitStack() as stack:
        stack.callback(context.analysis.clear)
        for step in steps:
            if step.nested is None:
                with observer(step, root):
                    _run_pass(root, step, configure)
                continue
            for child in [op for block in walk.blocks(root) for op in walk.operations(block)]:
                if child.name == step.name or (step.name == "any" and len(child.regions) > 0):
                    run_pipeline(child, step.nested, observer, configure)


def check_pipeline(steps: Sequence[Step], anchor: str = "builtin.module") -> None:
    """Refuses unknown passes and bad options before anything has run. Needs a current context."""
    for step in steps:
        if step.nested is not None:
            check_pipeline(step.nested, step.name)
        else:
            _prepare(step, anchor)


def _prepare(
    step: Step, anchor: str, configure: Configure = lambda _: None
) -> Callable[[ir.Operation], None]:
    if step.name in PASSES:
        return PASSES[step.name].bind(_parse_options(step.options))
    configure(manager := _upstream(step, anchor))
    run: Callable[[ir.Operation], None] = manager.run
    return run


def _run_pass(root: ir.Operation, step: Step, configure: Configure) -> None:
    if step.name in _WORKS_ON and not walk.nested(root, _WORKS_ON[step.name]):
        return
    analysis = current_context().analysis
    if is_from_plugin(step.name):
        analysis.clear()
    try:
        with keeping_erased_ops(root) if is_from_plugin(step.name) else analysis.views.opened():
            _prepare(step, root.name, configure)(root)
    except ir.MLIRError as error:
        raise from_mlir_error(error) from None
    if keeps_analysis_true(step.name):
        analysis.forget_unknowns()
    else:
        analysis.clear()


def _parse_options(text: str) -> dict[str, str]:
    try:
        return {name: value for name, _, value in (x.partition("=") for x in shlex.split(text))}
    except ValueError as error:
        raise DlcompError(f"cannot parse the pass options '{text}': {error}") from None


def _upstream(step: Step, anchor: str) -> PassManager:
    """As `mlir-opt` does for its flags, a pass on functions is nested where it has to be."""
    try:
        manager = PassManager.parse(f"{anchor}({step})")
    except ValueError as error:
        reason = str(error).strip().partition("\n")[0].removeprefix("<Pass-Options-Parser>: ")
        match = re.search(r"restricted to '([\w.]+)'", reason)
        if match and anchor == "builtin.module":
            manager = PassManager.parse(f"{anchor}({match[1]}({step}))")
        elif "does not refer to a registered pass" in reason:
            similar = difflib.get_close_matches(step.name, PASSES, n=1)
            hint = f"did you mean '{similar[0]}'?" if similar else None
            raise DlcompError(f"there is no pass named '{step.name}'", hint) from None
        else:
            raise DlcompError(f"cannot run '{step}': {reason}") from None
    manager.enable_verifier(False)
    return manager
