"""Shows on standard error how a long compile is getting on."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from dlcomp.compiler.options import Progress

QUIET_SECONDS = 1.0
SECONDS_PER_LINE = 5.0

plain_lines = ContextVar("plain_lines", default=False)
"""Whether to print a line now and then when standard error is not a terminal."""
is_hidden = ContextVar("is_hidden", default=False)
"""For a compile that nobody waits for."""


@contextmanager
def show_progress(title: str = "compiling") -> Iterator[Progress]:
    start = time.monotonic()
    display: Progress | None = None

    def report(step: str, share_done: float) -> None:
        nonlocal display
        if display is None and not is_hidden.get() and time.monotonic() - start >= QUIET_SECONDS:
            on_terminal = sys.stderr is not None and sys.stderr.isatty()
            display = stack.enter_context(_bar(title)) if on_terminal else _lines(title)
        if display is not None:
            display(step, share_done)

    with ExitStack() as stack:
        yield report


@contextmanager
def _bar(title: str) -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.SpinnerColumn(),
        title,
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("", total=1)
        yield lambda step, share: bar.update(task, description=step, completed=share, refresh=True)


def _lines(title: str) -> Progress:
    last_line = -math.inf

    def report(step: str, share_done: float) -> None:
        nonlocal last_line
        if plain_lines.get() and time.monotonic() - last_line >= SECONDS_PER_LINE:
            last_line = time.monotonic()
            print(f"{title}: {share_done:.0%} ({step})", file=sys.stderr)

    return report
