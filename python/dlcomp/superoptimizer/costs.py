"""What code costs on a target: what llvm-mca says of what `opt -O3` and `llc` make of it."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mlir import ir

from dlcomp.errors import CompilerFault
from dlcomp.lowering.toolchain.object_code import machine_code
from dlcomp.lowering.toolchain.tools import llvm_tool, run_tool
from dlcomp.passes.infra.pipeline import parse_pipeline, run_pipeline
from dlcomp.superoptimizer.ir.snippets import Snippet
from dlcomp.superoptimizer.ir.writing import write_function
from dlcomp.superoptimizer.mcmc import programs
from dlcomp.target.cpu import find_target

_TO_LLVM = "convert-math-to-llvm,convert-vector-to-llvm,convert-to-llvm,reconcile-unrealized-casts"
_VECTOR_UNITS = 4
"""So many of the cheapest vector instructions run in a cycle."""
_NOT_WORK = re.compile(r"\s*(\.|#|//|ret|vzeroupper|$)")
_ONE_CYCLE = {"x86_64": "notl %eax", "aarch64": "add w0, w0, w1"}
"""Shows what the pipeline itself takes. A `nop` would not: only some models give it a cycle."""


class Timing(NamedTuple):
    cycles: float
    """From inputs to outputs. For vectors, which run in loops: from one iteration to the next."""
    micro_ops: int


def compile_functions(
    snippets: Sequence[Snippet], shape: Sequence[int], target: str, file_type: str
) -> bytes:
    """They are named f0, f1 and so on. Needs a current context."""
    with ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            for number, snippet in enumerate(snippets):
                write_function(f"f{number}", snippet, shape)
    run_pipeline(module.operation, parse_pipeline(_TO_LLVM))
    return machine_code(module, find_target(target), file_type, passes="default<O3>")


def timings(snippets: Sequence[Snippet], shape: Sequence[int], target: str) -> list[Timing]:
    assembly = compile_functions(snippets, shape, target, "asm").decode()
    bodies = dict(re.findall(r"(?ms)^f(\d+):(.*?)^\.Lfunc_end", assembly))
    code = [
        [x for x in bodies[str(number)].splitlines()[1:] if not _NOT_WORK.match(x)]
        for number in range(len(snippets))
    ]
    found = iter(
        _analyse([x for x in [[_ONE_CYCLE[find_target(target).machine]], *code] if x], target)
    )
    idle, results = next(found)[0] - 1, []
    for lines in code:
        cycles, micro_ops, throughput = next(found) if lines else (idle, 0, 0)
        results.append(Timing(throughput if shape else max(0, cycles - idle), int(micro_ops)))
    return results


def _analyse(regions: Sequence[Sequence[str]], name: str) -> list[list[float]]:
    target = find_target(name)
    mark = "#" if target.machine == "x86_64" else "//"
    text = "".join(
        "\n".join([f"{mark} LLVM-MCA-BEGIN", *lines, f"{mark} LLVM-MCA-END\n"]) for lines in regions
    )
    flags = [f"-mtriple={target.machine}", "-iterations=1", "-all-views=0", "-summary-view"]
    flags.append("-skip-unsupported-instructions=any")
    for cpu in ["native"] * (name == "host") + [target.llvm_cpu]:
        try:
            report = run_tool([llvm_tool("llvm-mca"), f"-mcpu={cpu}", *flags], text.encode())
        except CompilerFault:  # LLVM may have no model of this CPU.
            if cpu != "native":
                raise
            continue
        pattern = rb"(?s)Total Cycles: +(\d+).*?Total uOps: +(\d+).*?RThroughput: +([\d.]+)"
        return [[*map(float, figures)] for figures in re.findall(pattern, report)]
    raise AssertionError


def latencies(
    opcodes: Iterable[programs.Opcode], shape: Sequence[int], target: str
) -> dict[programs.Opcode, int]:
    """Each is measured by itself, on operands in registers."""
    table = dict.fromkeys(opcodes, 0)
    used = [x for x in table if x.kind != programs.UNUSED]
    found = timings([*map(_alone, used)], shape, target)
    scale = _VECTOR_UNITS if shape else 1
    return table | {x: max(1, round(scale * y.cycles)) for x, y in zip(used, found, strict=True)}


def _alone(opcode: programs.Opcode) -> Snippet:
    kind, width = opcode
    line = programs.Line(
        opcode, tuple(programs.Operand("input", n) for n in range(programs.ARITIES[kind]))
    )
    inputs = [1 if kind == "select" else width, width, width][: programs.ARITIES[kind]]
    word = max(32, min(64, 2 * width))
    result = word if kind == "extsi" else 1 if kind in programs.COMPARISONS else width
    return programs.to_snippet(
        programs.Program((line,), (programs.Operand("slot", 0),)), inputs, [result], word
    )
