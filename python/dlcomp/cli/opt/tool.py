"""Reads the input, runs the passes on each part of it, and writes the result."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from mlir import ir
from mlir.passmanager import PassDisplayMode, PassManager

from dlcomp.cli import COMPILER_FAULT, DONE, REFUSED, USAGE
from dlcomp.cli.opt import diagnostics
from dlcomp.cli.opt.arguments import Arguments, make_parser
from dlcomp.cli.opt.diagnostics import Source
from dlcomp.cli.opt.instrumentation import Dumps, Timer, printed, statistics
from dlcomp.compiler.arguments import check_options
from dlcomp.compiler.inputs import check_outputs
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.compiler.plugins import find_plugin, load_plugin
from dlcomp.dialects.core import functions
from dlcomp.dialects.core.context import Context
from dlcomp.dialects.core.locations import Diagnostic
from dlcomp.dialects.core.verify import verify, with_notes
from dlcomp.dialects.eval.anf import in_normal_form
from dlcomp.dialects.eval.cps import with_continuations
from dlcomp.dialects.eval.operations import with_prelude
from dlcomp.dialects.eval.reader import read_python
from dlcomp.dialects.io import files
from dlcomp.errors import CompilerFault, DlcompError, require
from dlcomp.passes.infra.pipeline import Step, check_pipeline, parse_pipeline, run_pipeline
from dlcomp.passes.infra.registry import PASSES, load_builtin_passes
from dlcomp.runtime.children import Report
from dlcomp.support.sources import weights_path


def run(arguments: Arguments, announce: Report) -> int:
    """`announce` is told what comes next, such as "running the pass 'cse'"."""
    status = USAGE
    try:
        load_builtin_passes()
        for plugin in arguments.plugins:
            announce(f"loading {plugin}")
            load_plugin(find_plugin(plugin))
        if arguments.help or arguments.list_passes:
            print(
                *[make_parser().format_help()] * arguments.help, _pass_list(), sep="\n", flush=True
            )
            return DONE
        with Context() as context, ir.Location.unknown():
            context.allow_unregistered_dialects = arguments.allow_unregistered_dialect
            steps = _steps(arguments)
            check_pipeline(steps)
            if arguments.dump_pass_pipeline:
                print(Step("builtin.module", nested=tuple(steps)), file=sys.stderr)
            status = REFUSED
            return _Tool(arguments, context, steps, announce).run()
    except DlcompError as error:
        print(f"error: {error}", file=sys.stderr)
        return status


def _pass_list() -> str:
    lines = ["passes (those of upstream MLIR work too):"]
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
    options = check_options(None, arguments.target, arguments.plugins, True)
    return [*Pipeline.of(options, arguments.start or "import", arguments.end).steps, *steps]


class _Tool:
    def __init__(
        self, arguments: Arguments, context: Context, steps: list[Step], announce: Report
    ) -> None:
        self.arguments, self.context, self.steps = arguments, context, steps
        self.announce = announce
        self.timer, self.dumps = Timer(), Dumps(arguments)
        self.bytecode: bytes | None = None
        self.reported: list[Diagnostic] = []
        self.status = DONE
        context.attach_diagnostic_handler(self._collect)

    def run(self) -> int:
        source = None if self.arguments.input == "-" else Path(self.arguments.input)
        if self.arguments.output != "-":
            read = [source, weights_path(source)] if source else [Path("/dev/stdin")]
            plugins = map(find_plugin, self.arguments.plugins)
            check_outputs([Path(self.arguments.output)], None, [*read, *plugins])
        arguments, output = self.arguments, Path(self.arguments.output)
        marker = "# " * (arguments.emit != "mlir") + arguments.output_split_marker
        text = f"{marker}\n".join(self._process(*part) for part in self._read())
        if arguments.output == "-":
            try:
                sys.stdout.flush()
                sys.stdout.buffer.write(self.bytecode or text.encode())
                sys.stdout.buffer.flush()
            except OSError as error:
                raise DlcompError(f"cannot write the output: {error.strerror}") from None
        elif self.status == DONE:
            files.write_text(text, self.context.weights, output, source, self.bytecode)
        if arguments.mlir_timing:
            self.timer.report(arguments)
        return self.status

    def _read(self) -> Iterator[tuple[Source, str | bytes]]:
        if self.arguments.input == "-":
            name, content = "<stdin>", files.decoded(sys.stdin.buffer.read(), "the input")
        else:
            name = self.arguments.input.encode(errors="replace").decode()
            content = files.read_source(Path(self.arguments.input))
            files.read_weights(self.context, Path(self.arguments.input))
        if isinstance(content, bytes):
            yield Source(name, ""), content
            return
        marker, lines_before = self.arguments.split_input_file, 0
        for part in (
            re.split(f"(?m)^[ \t]*{re.escape(marker)}[ \t\r]*$", content) if marker else [content]
        ):
            yield Source(name, text := "\n" * lines_before + part), text
            lines_before += part.count("\n")

    def _process(self, source: Source, content: str | bytes) -> str:
        """The printed result, which is empty if there is none."""
        self.reported, text, failure, arguments = [], "", REFUSED, self.arguments
        try:
            with self._doing("Parser", f"reading {source.name}"):
                if source.name.endswith(".py"):
                    module = read_python(source.text, source.name)
                else:
                    module = files.parse_module(content, self.context, source.name)
                verify(module.operation)
            if arguments.verify_roundtrip:
                again = files.parse_module(str(module), self.context)
                require(str(again) == str(module), "the IR changes when it is printed and parsed")
            run_pipeline(module.operation, self.steps, self._around_pass, self._configure)
            with self._doing("Output", "printing"):
                text = self._emitted(module.operation)
        except DlcompError as error:
            self.reported += diagnostics.from_error(error)
            failure = COMPILER_FAULT if isinstance(error, CompilerFault) else REFUSED
        if arguments.verify_diagnostics and failure != COMPILER_FAULT:
            is_strict = arguments.verify_diagnostics == "all"
            self.reported = diagnostics.mismatches(self.reported, source, is_strict=is_strict)
        for diagnostic in diagnostics.shown(self.reported, arguments):
            print(diagnostics.render(diagnostic, source), file=sys.stderr)
        if any(diagnostic.severity == "error" for diagnostic in self.reported):
            self.status, self.bytecode = max(self.status, failure), None
            return ""
        return text

    def _configure(self, manager: PassManager) -> None:
        if self.arguments.mlir_pass_statistics:
            manager.enable_statistics(
                PassDisplayMode[self.arguments.mlir_pass_statistics_display.upper()]
            )

    def _collect(self, diagnostic: ir.Diagnostic) -> bool:
        self.reported += with_notes(diagnostic)
        return True

    @contextmanager
    def _around_pass(self, step: Step, root: ir.Operation) -> Iterator[None]:
        counted = statistics(step, root) if self.arguments.mlir_pass_statistics else nullcontext()
        with (
            self.dumps.around(step, root),
            counted,
            self._doing(step.name, f"running the pass '{step.name}'"),
        ):
            try:
                yield
            except CompilerFault as fault:
                raise CompilerFault(f"pass '{step.name}': {fault.message}", fault.hint) from None
        if self.arguments.verify_each:
            with self._doing("Verifier", f"verifying after the pass '{step.name}'"):
                try:
                    verify(root)
                except DlcompError as error:
                    self.reported += diagnostics.from_error(error)
                    raise CompilerFault(f"pass '{step.name}' left the IR invalid") from None

    def _doing(self, label: str, activity: str) -> AbstractContextManager[None]:
        self.announce(activity)
        return self.timer.timing(label)

    def _emitted(self, module: ir.Operation) -> str:
        arguments = self.arguments
        if arguments.emit_bytecode:
            try:
                module.write_bytecode(written := io.BytesIO(), arguments.emit_bytecode_version)
            except ValueError as error:
                raise DlcompError(str(error)) from None
            self.bytecode = written.getvalue()
        if arguments.emit == "mlir":
            return printed(module, arguments)
        form = in_normal_form if arguments.emit == "python" else with_continuations
        beside = Path(arguments.input if arguments.output == "-" else arguments.output).absolute()
        text = "\n\n".join(map(form, functions.definitions(module)))
        return with_prelude(text, weights_path(beside))
