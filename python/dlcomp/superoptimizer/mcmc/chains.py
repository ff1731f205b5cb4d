"""Runs chain.c: builds it, encodes what it is to search, and decodes what it finds."""

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np

from dlcomp.errors import DlcompError
from dlcomp.lowering.toolchain.tools import compile_c
from dlcomp.runtime.loader import load_library
from dlcomp.superoptimizer.ir.snippets import ones
from dlcomp.superoptimizer.mcmc.programs import ARITIES, UNUSED, Line, Opcode, Operand, Program

BLOCK = 16
"""The cases that are computed together, between two chances to reject."""
MOST_SLOTS, MOST_OUTPUTS, MOST_VALUES, MOST_FINDS = 64, 8, 256, 24
HAMMING, MAGNITUDE, DIFFERENCE = range(3)
_REGISTER_SHARE = 0.7
"""Of the operands that moves draw. The rest are constants."""


class Case(NamedTuple):
    inputs: tuple[int, ...]
    outputs: tuple[int | None, ...]
    """None for poison, in the place of which anything will do."""


@dataclass(frozen=True)
class Settings:
    beta: float = 0.1
    """Infinite for hill climbing."""
    move_weights: tuple[float, ...] = (0.16, 0.5, 0.16, 0.16)
    """Opcode, operand, swap and instruction."""
    distance: int = HAMMING
    wrong_case_cost: int = 0
    latency_weight: int = 0
    """0 is synthesis."""
    misplacement_cost: int = 3


@dataclass(frozen=True)
class Job:
    word: int
    output_widths: Sequence[int]
    cases: Sequence[Case]
    opcodes: Sequence[Opcode]
    """One that is listed twice is drawn twice as often, and so is a constant."""
    latencies: Mapping[Opcode, int]
    constants: Sequence[int]
    length: int
    start: Program | None
    """None for a random one."""
    settings: Settings
    seed: int
    proposals: int


class Find(NamedTuple):
    latency: int
    depth: int
    """The latency of its longest path."""
    program: Program


class Report(NamedTuple):
    proposals: int
    accepted: int
    lowest_error: int
    finds: list[Find]


def _struct(**fields: Any) -> Any:
    return type("struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


_I32, _I64, _POINTER = ctypes.c_int32, ctypes.c_int64, ctypes.c_void_p
_Code: Any = ctypes.c_uint8 * (4 * MOST_SLOTS + MOST_OUTPUTS)
_COUNTS = ("length", "inputs", "constants", "outputs", "blocks", "opcode_count", "operand_count")
_TABLES = ("opcodes", "operands", "given", "expected", "cares")
_Problem = _struct(**dict.fromkeys(_COUNTS, _I32), **dict.fromkeys(_TABLES, _POINTER))
_Settings = _struct(
    beta=ctypes.c_double,
    move_weights=ctypes.c_double * 4,
    **dict.fromkeys(("distance", "wrong_case_cost", "latency_weight", "misplacement_cost"), _I32),
)
_Find = _struct(code=_Code, latency=_I32, depth=_I32, hash=ctypes.c_uint64)
_Report = _struct(
    proposals=_I64, accepted=_I64, lowest_error=_I64, count=_I32, finds=_Find * MOST_FINDS
)


@cache
def library(word: int) -> ctypes.CDLL:
    macros = {
        "BITS": word,
        "BLOCK": BLOCK,
        "KINDS": ",".join(ARITIES).upper(),
        "MOST_SLOTS": MOST_SLOTS,
        "MOST_OUTPUTS": MOST_OUTPUTS,
        "MOST_VALUES": MOST_VALUES,
        "MOST_FINDS": MOST_FINDS,
    }
    flags = ["-O3", "-march=native", "-shared", *(f"-D{x}={y}" for x, y in macros.items()), "-lm"]
    return load_library(compile_c(Path(__file__).with_name("chain.c"), *flags), ctypes.CDLL)


def run_chain(job: Job) -> Report:
    encoded, report = Encoded(job), _Report()
    arguments = *map(ctypes.byref, (encoded.problem, encoded.settings)), encoded.start()
    if not library(job.word).dlcomp_run_chain(
        *arguments, ctypes.c_uint64(job.seed), _I64(job.proposals), ctypes.byref(report)
    ):
        raise DlcompError("out of memory in the search")
    finds = [Find(x.latency, x.depth, encoded.decode(x.code)) for x in report.finds[: report.count]]
    return Report(report.proposals, report.accepted, report.lowest_error, finds)


class Encoded:
    def __init__(self, job: Job) -> None:
        self._job, self._inputs = job, len(job.cases[0].inputs)
        own = job.start or Program((), ())
        self._opcodes = [
            *job.opcodes,
            *{x.opcode: 0 for x in own.lines if x.opcode not in job.opcodes},
        ]
        constants = [*dict.fromkeys([*own.constants, *job.constants])]
        constants = constants[: MOST_VALUES - job.length - self._inputs]
        self._values = [
            *(Operand("slot", n) for n in range(job.length)),
            *(Operand("input", n) for n in range(self._inputs)),
            *(Operand("constant", n) for n in constants),
        ]
        self._numbers = {operand: number for number, operand in enumerate(self._values)}
        drawn = [self._numbers[Operand("constant", x)] for x in job.constants if x in constants]
        registers = job.length + self._inputs
        copies = max(1, round(len(drawn) * _REGISTER_SHARE / (1 - _REGISTER_SHARE) / registers))
        self._drawn = [*range(registers)] * copies + drawn

        # Cases beyond the last are its copies, for which nothing is cared.
        blocks, word = -(-len(job.cases) // BLOCK), np.dtype(f"uint{job.word}")
        spare = blocks * BLOCK - len(job.cases)
        cases = [
            *job.cases,
            *[Case(job.cases[-1].inputs, (None,) * len(job.output_widths))] * spare,
        ]
        kinds, widths = list(ARITIES), job.output_widths
        opcodes = [
            (kinds.index(x.kind), x.width, ARITIES[x.kind], job.latencies.get(x, 1))
            for x in self._opcodes
        ]
        self._tables: list[Any] = [
            np.array(opcodes, np.int32),
            np.array(self._drawn, np.uint8),
            _by_column([(*x.inputs, *constants) for x in cases], word),
            _by_column([[y or 0 for y in x.outputs] for x in cases], word),
            _by_column(
                [[ones(n) * (y is not None) for y, n in zip(x.outputs, widths)] for x in cases],
                word,
            ),
        ]
        counts = job.length, self._inputs, len(constants), len(widths), blocks, len(opcodes)
        self.problem = _Problem(*counts, len(self._drawn), *(x.ctypes.data for x in self._tables))
        self.settings = _Settings(*vars(job.settings).values())

    def start(self) -> Any:
        """A given program is spread over the slots, and the others are filled at random."""
        job, random, code = self._job, Random(self._job.seed), _Code()
        for slot in range(job.length):
            operands = random.choices(self._drawn, k=3)
            code[4 * slot : 4 * slot + 4] = random.randrange(len(self._opcodes)), *operands
        outputs = [job.length - 1] * len(job.output_widths)
        if job.start is not None:
            slots = sorted(random.sample(range(job.length), len(job.start.lines)))
            numbers = self._numbers | {Operand("slot", n): x for n, x in enumerate(slots)}
            for slot, (opcode, operands_given) in zip(slots, job.start.lines):
                fields = self._opcodes.index(opcode), *map(numbers.__getitem__, operands_given)
                code[4 * slot : 4 * slot + len(fields)] = fields
            outputs = [numbers[x] for x in job.start.outputs]
        code[4 * MOST_SLOTS : 4 * MOST_SLOTS + len(outputs)] = outputs
        return code

    def decode(self, code: Sequence[int]) -> Program:
        """The live slots, in an order that does not depend on where they lie."""
        lines: dict[Line, int] = {}
        length = self._job.length

        @cache
        def visit(value: int) -> Operand:
            if value >= length:
                return self._values[value]
            opcode = self._opcodes[code[4 * value]]
            used = code[4 * value + 1 : 4 * value + 1 + ARITIES[opcode.kind]]
            resolved = (length + x % self._inputs if value <= x < length else x for x in used)
            line = Line(opcode, tuple(map(visit, resolved)))
            if opcode.kind == UNUSED:
                return line.operands[0]
            return Operand("slot", lines.setdefault(line, len(lines)))

        outputs = tuple(map(visit, code[4 * MOST_SLOTS :][: len(self._job.output_widths)]))
        return Program(tuple(lines), outputs)


def _by_column(rows: Sequence[Sequence[int]], word: np.dtype[Any]) -> Any:
    return np.ascontiguousarray(np.array(rows, word).T)
