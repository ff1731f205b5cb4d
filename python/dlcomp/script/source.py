"""The text of a script, and errors that point into it."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from dlcomp.errors import DlcompError

Node: TypeAlias = ast.expr | ast.stmt | ast.arg
Span = tuple[int, int, int | None, int | None]


class ScriptError(DlcompError):
    """A script breaks a rule of the language. The message starts with the file, line and column."""


class Unsupported(ScriptError):
    """Python that is beyond the language. It can be emulated, but not compiled."""


def span(node: Node) -> Span:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


@dataclass(frozen=True)
class Source:
    """One `def`, with its indentation."""

    text: str
    file: str
    first_line: int

    @staticmethod
    def of(function: Callable[..., Any]) -> "Source":
        try:
            lines, first = inspect.getsourcelines(function.__code__)
        except OSError:
            raise ScriptError(
                f"cannot read the source of {function.__name__}",
                "put it in a file, or pass its text to dlcomp.script.parse",
            ) from None
        return Source("".join(lines), function.__code__.co_filename, first)

    def parse(self) -> ast.FunctionDef:
        """A new tree, whose nodes have their places in the file."""
        is_indented = self.text[:1].isspace()
        module = ast.parse("if True:\n" * is_indented + self.text)
        ast.increment_lineno(module, self.first_line - 1 - is_indented)
        definition = next(x for x in ast.walk(module) if isinstance(x, ast.FunctionDef))
        definition.decorator_list = []
        return definition

    def line(self, node: Node) -> str:
        return self.text.split("\n")[node.lineno - self.first_line]

    def column(self, node: Node) -> int:
        """In characters from 1. Python counts bytes from 0."""
        return len(self.line(node).encode()[: node.col_offset].decode(errors="replace")) + 1

    def place(self, node: Node) -> str:
        return f"{self.file}:{node.lineno}:{self.column(node)}"

    def blame(self, node: Node, error: DlcompError) -> ScriptError:
        """`error` with a place, unless it has one."""
        if isinstance(error, ScriptError):
            return error
        line = self.line(node)
        caret = " " * (self.column(node) - 1 - len(line) + len(line.lstrip())) + "^"
        kind = Unsupported if isinstance(error, Beyond) else ScriptError
        text = f"{self.place(node)}: {error.message}\n    {line.strip()}\n    {caret}"
        return kind(text, error.hint)


class Beyond(DlcompError):
    """Becomes `Unsupported` once its place is known."""
