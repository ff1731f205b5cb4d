"""The command line, in LLVM's syntax: one dash or two, and any unknown flag is a pass."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dlcomp.compiler.options import STAGES
from dlcomp.version import __version__

_BOOLEANS = {"": True, "true": True, "1": True, "false": False, "0": False}
_SWITCHES = {
    "verify-each": "verify after each pass (on, unless =false)",
    "verify-roundtrip": "check that the input, printed and parsed again, prints the same",
    "allow-unregistered-dialect": "accept ops of unknown dialects",
    "emit-bytecode": "write MLIR's bytecode",
    "dump-pass-pipeline": "print the pipeline to standard error",
    "mlir-print-ir-before-all": "print the IR to standard error before each pass",
    "mlir-print-ir-after-all": "print the IR to standard error after each pass",
    "mlir-print-ir-after-change": "after a pass, print it only if it has changed",
    "mlir-print-ir-after-failure": "after a pass, print it only if the pass has failed",
    "mlir-print-ir-module-scope": "print the whole module, also around a pass on a function",
    "mlir-print-debuginfo": "print locations",
    "mlir-pretty-debuginfo": "print them in a form that cannot be parsed",
    "mlir-print-op-generic": "print every op in the generic form",
    "mlir-print-local-scope": "print no aliases",
    "mlir-print-skip-regions": "print no regions",
    "mlir-use-nameloc-as-prefix": "name values by their locations",
    "mlir-print-op-on-diagnostic": "show the op in a note (on, unless =false)",
    "mlir-disable-diagnostic-notes": "show no notes",
    "mlir-disable-threading": "accepted: passes always run on one thread",
    "mlir-timing": "report the time that each pass takes",
    "mlir-pass-statistics": "report what each pass has counted",
    "list-passes": "list dlcomp's passes",
    "help": "show this text",
}
_NAMES: dict[str, Any] = {"action": "extend", "type": lambda x: x.split(","), "metavar": "PASSES"}
_COUNT: dict[str, Any] = {"type": int, "metavar": "N"}
_OF_MLIR_OPT: dict[str, dict[str, Any]] = {
    "split-input-file": {"metavar": "MARKER"},
    "output-split-marker": {"metavar": "MARKER"},
    "verify-diagnostics": {"choices": ("all", "only-expected")},
    "emit-bytecode-version": _COUNT,
    "mlir-print-ir-before": _NAMES,
    "mlir-print-ir-after": _NAMES,
    "mlir-print-ir-tree-dir": {"metavar": "FOLDER"},
    "mlir-elide-elementsattrs-if-larger": _COUNT,
    "mlir-elide-resource-strings-if-larger": _COUNT,
    "mlir-diagnostic-verbosity-level": {"choices": ("errors", "warnings", "remarks")},
    "mlir-timing-display": {"choices": ("tree", "list")},
    "mlir-output-format": {"choices": ("text", "json")},
    "mlir-pass-statistics-display": {"choices": ("pipeline", "list")},
}
SEPARATOR = "// -----"
_IMPLIED = {"split-input-file": SEPARATOR, "verify-diagnostics": "all"}
"""The value of a flag that is given alone."""
_VALUED = {"o", "p", "pass-pipeline", "load-pass-plugin", "from", "to", "target", "emit"}


@dataclass
class Arguments:
    input: str = "-"
    output: str = "-"
    passes: list[tuple[str, str]] = field(default_factory=list)
    """Names with their options, in the order of the command line."""
    pipeline: str | None = None
    plugins: list[str] = field(default_factory=list)
    start: str | None = None
    end: str | None = None
    target: str = "host"
    emit: str = "mlir"
    split_input_file: str | None = None
    output_split_marker: str = SEPARATOR
    verify_diagnostics: str | None = None
    verify_each: bool = True
    verify_roundtrip: bool = False
    allow_unregistered_dialect: bool = False
    emit_bytecode: bool = False
    emit_bytecode_version: int | None = None
    dump_pass_pipeline: bool = False
    mlir_print_ir_before: list[str] = field(default_factory=list)
    mlir_print_ir_after: list[str] = field(default_factory=list)
    mlir_print_ir_before_all: bool = False
    mlir_print_ir_after_all: bool = False
    mlir_print_ir_after_change: bool = False
    mlir_print_ir_after_failure: bool = False
    mlir_print_ir_module_scope: bool = False
    mlir_print_ir_tree_dir: str | None = None
    mlir_print_debuginfo: bool = False
    mlir_pretty_debuginfo: bool = False
    mlir_print_op_generic: bool = False
    mlir_print_local_scope: bool = False
    mlir_print_skip_regions: bool = False
    mlir_use_nameloc_as_prefix: bool = False
    mlir_elide_elementsattrs_if_larger: int | None = None
    mlir_elide_resource_strings_if_larger: int | None = None
    mlir_print_op_on_diagnostic: bool = True
    mlir_disable_diagnostic_notes: bool = False
    mlir_diagnostic_verbosity_level: str = "remarks"
    mlir_timing: bool = False
    mlir_timing_display: str = "tree"
    mlir_output_format: str = "text"
    mlir_pass_statistics: bool = False
    mlir_pass_statistics_display: str = "pipeline"
    list_passes: bool = False
    help: bool = False


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "dlcomp-opt",
        usage="dlcomp-opt [INPUT] [--PASS[='OPTION=VALUE ...']]... [options]",
        description="Runs passes on MLIR. The weights of x.mlir are in x.weights.npz.",
        add_help=False,
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("input", nargs="?", metavar="INPUT", help="a file; by default, standard input")
    add("-o", dest="output", metavar="FILE", help="where to write; by default, standard output")
    add(
        "--pass-pipeline",
        "-p",
        dest="pipeline",
        metavar="TEXT",
        help="as 'builtin.module(a,b{x=1})'",
    )
    add("--from", dest="start", choices=STAGES, help="the stage that the input has reached")
    add("--to", dest="end", choices=STAGES, help="run the compiler's passes as far as this stage")
    add("--target", help="the CPU or GPU that --to compiles for; by default, host")
    add("--emit", choices=("mlir", "python", "cps"), help="print functions as runnable Python")
    add(
        "--load-pass-plugin",
        dest="plugins",
        action="append",
        metavar="PLUGIN",
        help="load a Python file or package that registers passes or ops",
    )
    for name, text in _SWITCHES.items():
        add(f"--{name}", action="store_true", help=text)
    for name, form in _OF_MLIR_OPT.items():
        add(f"--{name}", help="as in mlir-opt", **form)
    add("--version", action="version", version=f"dlcomp-opt {__version__}")
    return parser


def parse_arguments(words: Sequence[str]) -> Arguments:
    """Exits with status 2 if they make no sense."""
    parser, arguments, ordinary = make_parser(), Arguments(), []
    remaining = iter(words)
    for word in remaining:
        flag = re.fullmatch(
            r"--?(\w[\w.-]*)(?:=(.*))?", "--help" if word == "-h" else word, re.DOTALL
        )
        if flag is None:
            ordinary.append(word)
            continue
        name, value = flag.groups()
        if name in _SWITCHES:
            if (state := _BOOLEANS.get((value or "").lower())) is None:
                parser.error(f"--{name} takes true or false, not '{value}'")
            setattr(arguments, name.replace("-", "_"), state)
        elif name in _IMPLIED and (state := _BOOLEANS.get(value or "")) is not None:
            ordinary += [f"--{name}={_IMPLIED[name]}"] * state
        elif name in _VALUED or name in _OF_MLIR_OPT:
            if not (value := next(remaining, None) if value is None else value):
                parser.error(f"{word} needs a value")
            ordinary.append(f"{'-' if len(name) == 1 else '--'}{name}={value}")
        elif name == "version":
            ordinary.append("--version")
        elif name.startswith("mlir-"):
            parser.error(f"--{name} is not supported")
        else:
            arguments.passes.append((name, value or ""))
    parser.parse_args(ordinary, arguments)
    if arguments.pipeline is not None and arguments.passes:
        parser.error(f"--pass-pipeline cannot be used with --{arguments.passes[0][0]}")
    if arguments.end is None and (arguments.start or arguments.target != "host"):
        parser.error("--from and --target need --to")
    if arguments.emit_bytecode and (arguments.emit != "mlir" or arguments.split_input_file):
        parser.error("--emit-bytecode cannot be used with --emit or --split-input-file")
    return arguments
