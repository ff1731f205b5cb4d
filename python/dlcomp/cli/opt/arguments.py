"""The command line, in LLVM's syntax: one dash or two, and any unknown flag is a pass."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from dlcomp.compiler.options import STAGES
from dlcomp.version import __version__

_BOOLEANS = {"": True, "true": True, "1": True, "false": False, "0": False}
_SWITCHES = {
    "split-input-file": "treat the parts between '// -----' lines as separate inputs",
    "verify-diagnostics": "check the diagnostics against the input's expected-* comments",
    "verify-each": "verify after each pass (on, unless =false)",
    "allow-unregistered-dialect": "accept ops of unknown dialects",
    "mlir-print-ir-before-all": "print the IR to standard error before each pass",
    "mlir-print-ir-after-all": "print the IR to standard error after each pass",
    "mlir-print-debuginfo": "print locations",
    "mlir-print-op-generic": "print every op in the generic form",
    "mlir-timing": "report the time that each pass takes",
    "help": "show this text",
}
_VALUED = {"o", "pass-pipeline", "load-pass-plugin", "from", "to", "target", "emit"}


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
    split_input_file: bool = False
    verify_diagnostics: bool = False
    verify_each: bool = True
    allow_unregistered_dialect: bool = False
    mlir_print_ir_before_all: bool = False
    mlir_print_ir_after_all: bool = False
    mlir_print_debuginfo: bool = False
    mlir_print_op_generic: bool = False
    mlir_timing: bool = False
    help: bool = False


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "dlcomp-opt",
        usage="dlcomp-opt [INPUT] [--PASS[='OPTION=VALUE ...']]... [options]",
        description="Runs passes on MLIR text. The weights of x.mlir are in x.weights.npz.",
        add_help=False,
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("input", nargs="?", metavar="INPUT", help="a file; by default, standard input")
    add("-o", dest="output", metavar="FILE", help="where to write; by default, standard output")
    add("--pass-pipeline", dest="pipeline", metavar="TEXT", help="as 'builtin.module(a,b{x=1})'")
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
        elif name in _VALUED:
            if not (value := next(remaining, None) if value is None else value):
                parser.error(f"{word} needs a value")
            ordinary.append(f"-o={value}" if name == "o" else f"--{name}={value}")
        elif name == "version":
            ordinary.append("--version")
        else:
            arguments.passes.append((name, value or ""))
    parser.parse_args(ordinary, arguments)
    if arguments.pipeline is not None and arguments.passes:
        parser.error(f"--pass-pipeline cannot be used with --{arguments.passes[0][0]}")
    if arguments.end is None and (arguments.start or arguments.target != "host"):
        parser.error("--from and --target need --to")
    return arguments
