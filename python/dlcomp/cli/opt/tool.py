"""Reads the input, runs the passes on each part of it, and writes the result."""

import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlir import ir

from dlcomp.cli import COMPILER_FAULT, DONE, REFUSED, USAGE
from dlcomp.cli.opt import diagnostics
from dlcomp.cli.opt.arguments import Arguments, make_parser
from dlcomp.cli.opt.diagnostics import Source
from dlcomp.compiler.inputs import check_outputs
from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.compiler.plugins import find_plugin, load_plugin
from dlcomp.dialects.core import functions
from dlcomp.dialects.core.context import Context
from dlcomp.dialects.core.locations import Diagnostic
from dlcomp.dialects.core.verify import verify, with_notes
from dlcomp.dialects.eval.anf import in_normal_form
from dlcomp.dialects.eval.cps import with_continuations
from dlcomp.dialects.eval.operations import with_prelude
from dlcomp.dialects.io import files
from dlcomp.errors import CompilerFault, DlcompError
from dlcomp.passes.infra.pipeline import Step, check_pipeline, parse_pipeline, run_pipeline
from dlcomp.passes.infra.registry import PASSES, load_builtin_passes
from dlcomp.runtime.children import Report
from dlcomp.support.sources import weights_path

_SEPARATOR = "// -----"


def run(arguments: Arguments, announce: Report) -> int:
    """`announce` is told what comes next, such as "running the pass 'cse'"."""
    status = USAGE
    try:
        load_builtin_passes()
        for plugin in arguments.plugins:
            announce(f"loading {plugin}")
            load_plugin(find_plugin(plugin))
        if arguments.help:
            print(_help_text(), flush=True)
            return DONE
        with Context() as context, ir.Location.unknown():
            context.allow_unregistered_dialects = arguments.allow_unregistered_dialect
            steps = _steps(arguments)
            check_pipeline(steps)
            status = REFUSED
            return _Tool(arguments, context, steps, announce).run()
    except DlcompError as error:
        print(f"error: {error}", file=sys.stderr)
        return status


def _help_text() -> str:
    lines = [make_parser().format_help(), "passes (those of upstream MLIR work too):"]
    for name, each in sorted(PASSES.items()):
        lines.append(f"  --{name:<26} {each.summary}")
        for option, parameter in each.options.items():
            default = parameter.default
            lines.append(
                f"      {option}={str(default).lower() if type(default) is bool else default}"
            )
    return "\n".join(lines)


def _steps(arguments: Arguments) -> list[Step]:
    """The compiler's own passes come first."""
    steps = [Step(name, options) for name, options in arguments.passes]
    if arguments.pipeline is not None:
        match parse_pipeline(arguments.pipeline):
            case [Step(name="builtin.module" | "any", nested=tuple(nested))]:
                steps = list(nested)
            case _:
                raise DlcompError("the pass pipeline must be wrapped in 'builtin.module(...)'")
    if arguments.end is None:
        return steps
    options = Options(target=arguments.target)
    return [*Pipeline.of(options, arguments.start or "import", arguments.end).steps, *steps]


class _Tool:
    def __init__(
        self, arguments: Arguments, context: Context, steps: list[Step], announce: Report
    ) -> None:
        self.arguments, self.context, self.steps = arguments, context, steps
        self.announce = announce
        self.seconds: dict[str, float] = defaultdict(float)
        self.reported: list[Diagnostic] = []
        self.status = DONE
        context.attach_diagnostic_handler(self._collect)

    def run(self) -> int:
        source = None if self.arguments.input == "-" else Path(self.arguments.input)
        if self.arguments.output != "-":
            read = [source, weights_path(source)] if source else [Path("/dev/stdin")]
            plugins = map(find_plugin, self.arguments.plugins)
            check_outputs([Path(self.arguments.output)], None, [*read, *plugins])
        separator = _SEPARATOR if self.arguments.emit == "mlir" else f"# {_SEPARATOR}"
        text = f"{separator}\n".join(map(self._process, self._read()))
        if self.arguments.output == "-":
            try:
                sys.stdout.flush()
                sys.stdout.buffer.write(text.encode())
                sys.stdout.buffer.flush()
            except OSError as error:
                raise DlcompError(f"cannot write the output: {error.strerror}") from None
        elif self.status == DONE:
            files.write_text(text, self.context.weights, Path(self.arguments.output), source)
        if self.arguments.mlir_timing:
            self._report_times()
        return self.status

    def _read(self) -> list[Source]:
        if self.arguments.input == "-":
            name, text = "<stdin>", sys.stdin.buffer.read().decode(errors="replace")
        else:
            name = self.arguments.input.encode(errors="replace").decode()
            text = files.read_source(Path(self.arguments.input))
            files.read_weights(self.context, Path(self.arguments.input))
        is_split = self.arguments.split_input_file
        sources, lines_before = [], 0
        for part in re.split(f"(?m)^[ \t]*{_SEPARATOR}[ \t\r]*$", text) if is_split else [text]:
            sources.append(Source(name, "\n" * lines_before + part))
            lines_before += part.count("\n")
        return sources

    def _process(self, source: Source) -> str:
        """The printed result, which is empty if there is none."""
        self.reported, text, failure = [], "", REFUSED
        try:
            with self._doing("Parser", f"reading {source.name}"):
                module = files.parse_module(source.text, self.context, source.name)
                verify(module.operation)
            run_pipeline(module.operation, self.steps, self._around_pass)
            with self._doing("Output", "printing"):
                text = self._emitted(module.operation)
        except DlcompError as error:
            self.reported += diagnostics.from_error(error)
            failure = COMPILER_FAULT if isinstance(error, CompilerFault) else REFUSED
        if self.arguments.verify_diagnostics and failure != COMPILER_FAULT:
            self.reported = diagnostics.mismatches(self.reported, source)
        for diagnostic in self.reported:
            print(diagnostics.render(diagnostic, source), file=sys.stderr)
        if any(diagnostic.severity == "error" for diagnostic in self.reported):
            self.status = max(self.status, failure)
            return ""
        return text

    def _collect(self, diagnostic: ir.Diagnostic) -> bool:
        self.reported += with_notes(diagnostic)
        return True

    @contextmanager
    def _around_pass(self, step: Step, root: ir.Operation) -> Iterator[None]:
        if self.arguments.mlir_print_ir_before_all:
            self._dump(f"Before {step}", root)
        with self._doing(step.name, f"running the pass '{step.name}'"):
            try:
                yield
            except CompilerFault as fault:
                raise CompilerFault(f"pass '{step.name}': {fault.message}", fault.hint) from None
        if self.arguments.mlir_print_ir_after_all:
            self._dump(f"After {step}", root)
        if self.arguments.verify_each:
            with self._doing("Verifier", f"verifying after the pass '{step.name}'"):
                try:
                    verify(root)
                except DlcompError as error:
                    self.reported += diagnostics.from_error(error)
                    raise CompilerFault(f"pass '{step.name}' left the IR invalid") from None

    @contextmanager
    def _doing(self, label: str, activity: str) -> Iterator[None]:
        self.announce(activity)
        start = time.perf_counter()
        yield
        self.seconds[label] += time.perf_counter() - start

    def _emitted(self, module: ir.Operation) -> str:
        arguments = self.arguments
        if arguments.emit == "mlir":
            return self._printed(module)
        form = in_normal_form if arguments.emit == "python" else with_continuations
        beside = Path(arguments.input if arguments.output == "-" else arguments.output).absolute()
        text = "\n\n".join(map(form, functions.definitions(module)))
        return with_prelude(text, weights_path(beside))

    def _printed(self, root: ir.Operation) -> str:
        text = root.get_asm(
            enable_debug_info=self.arguments.mlir_print_debuginfo,
            print_generic_op_form=self.arguments.mlir_print_op_generic,
            use_local_scope=root.parent is not None,
        )
        return str(text).rstrip("\n") + "\n"

    def _dump(self, title: str, root: ir.Operation) -> None:
        print(f"// -----// IR Dump {title} //----- //\n{self._printed(root)}", file=sys.stderr)

    def _report_times(self) -> None:
        total, rule = sum(self.seconds.values()), f"==={'-' * 73}==="
        lines = [rule, "... Execution time report ...".center(len(rule)).rstrip(), rule]
        lines += [f"  Total Execution Time: {total:.4f} seconds", ""]
        lines += ["  ----Wall Time----  ----Name----"]
        for label, seconds in (*self.seconds.items(), ("Total", total)):
            lines.append(f"  {seconds:8.4f} ({seconds / (total or 1):6.1%})  {label}")
        print("\n".join(lines), file=sys.stderr)
