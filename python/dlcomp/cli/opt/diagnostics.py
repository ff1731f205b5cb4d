"""Shows diagnostics as MLIR does, or checks them against the input's `expected-*` comments."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mlir import ir

from dlcomp.cli.opt.arguments import Arguments
from dlcomp.dialects.core import locations
from dlcomp.dialects.core.locations import Diagnostic, LocatedError
from dlcomp.dialects.core.verify import UpstreamError
from dlcomp.errors import DlcompError

_EXPECTED = re.compile(
    r"expected-(error|warning|remark|note)(-re)? *(?:@([+-]\d+|above|below|unknown))? *\{\{(.*)\}\}"
)
_SHOWS_OP = "see current operation:"
_LEVELS = ["errors", "warnings", "remarks"]


@dataclass(frozen=True)
class Source:
    """A part of the input. Blank lines stand for what comes before it, to keep line numbers."""

    name: str
    text: str

    @property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def at(self, line: int, column: int) -> ir.Location:
        return ir.Location.file(self.name, line, column)

    def position(self, location: ir.Location) -> tuple[int, int] | None:
        """Of a fused location, that of its first part in this file."""
        for leaf in locations.leaves(location):
            if leaf.is_a_file() and leaf.filename in {self.name, "-"}:
                return leaf.start_line, leaf.start_col
        return None


def from_error(error: DlcompError) -> list[Diagnostic]:
    if isinstance(error, UpstreamError):
        return error.diagnostics
    location, message = ir.Location.unknown(), error.message
    if isinstance(error, LocatedError):
        location, message = error.location, error.cause
    return [Diagnostic("error", location, message + f"\nhint: {error.hint}" * bool(error.hint))]


def shown(diagnostics: Sequence[Diagnostic], arguments: Arguments) -> Iterator[Diagnostic]:
    """A note goes with the diagnostic before it."""
    most, is_shown = _LEVELS.index(arguments.mlir_diagnostic_verbosity_level), True
    for each in diagnostics:
        if each.severity != "note":
            is_shown = _LEVELS.index(f"{each.severity}s") <= most
        elif arguments.mlir_disable_diagnostic_notes or (
            each.message.startswith(_SHOWS_OP) and not arguments.mlir_print_op_on_diagnostic
        ):
            continue
        if is_shown:
            yield each


def render(diagnostic: Diagnostic, source: Source) -> str:
    headline, *details = diagnostic.message.split("\n")
    place, quoted = locations.describe(diagnostic.location), []
    if position := source.position(diagnostic.location):
        line, column = position
        place = f"{source.name}:{line}:{column}"
        if 1 <= line <= len(lines := source.lines):
            text = lines[line - 1]
            quoted = [text, re.sub(r"[^\t]", " ", text[: max(column - 1, 0)]) + "^"]
    prefix = f"{place}: " if place else ""
    return "\n".join([f"{prefix}{diagnostic.severity}: {headline}", *quoted, *details])


@dataclass(frozen=True)
class _Expectation:
    severity: str
    line: int | None
    text: str
    pattern: re.Pattern[str]
    written_at: ir.Location


def _expectations(source: Source) -> Iterator[_Expectation]:
    matches = {number: _EXPECTED.search(line) for number, line in enumerate(source.lines, 1)}
    for number, match in matches.items():
        if match is None:
            continue
        severity, is_regex, offset, text = match.groups()
        written_at = source.at(number, match.start() + 1)
        line: int | None = number
        if offset in {"above", "below"}:
            step = 1 if offset == "below" else -1
            line = number + step
            while matches.get(line):
                line += step
        elif offset:
            line = None if offset == "unknown" else number + int(offset)
        # With -re, the text is literal but for the parts in double braces.
        parts = re.split(r"\{\{(.*?)\}\}", text) if is_regex else [text]
        regex = "".join(f"(?:{x})" if i % 2 else re.escape(x) for i, x in enumerate(parts))
        try:
            yield _Expectation(severity, line, text, re.compile(regex), written_at)
        except re.error as error:
            raise LocatedError(written_at, f"invalid regex: {error}") from None


def mismatches(
    diagnostics: Sequence[Diagnostic], source: Source, *, is_strict: bool
) -> list[Diagnostic]:
    """An error for each expected one that is missing, and if strict for each other one."""
    try:
        expected = list(_expectations(source))
    except LocatedError as error:
        return from_error(error)
    errors, met = [], set()
    for severity, location, message in diagnostics:
        position = source.position(location)
        matching = {
            each
            for each in expected
            if (each.severity, each.line) == (severity, position and position[0])
            and each.pattern.search(message)
        }
        met |= matching
        # MLIR attaches a print of the op to each of its errors.
        if is_strict and not matching and not message.startswith(_SHOWS_OP):
            errors.append(Diagnostic("error", location, f"unexpected {severity}: {message}"))
    return errors + [
        Diagnostic("error", x.written_at, f'expected {x.severity} "{x.text}" was not produced')
        for x in expected
        if x not in met
    ]
