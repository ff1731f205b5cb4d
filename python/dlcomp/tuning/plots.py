"""The best time against trials: as text, and as a picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dlcomp.errors import DlcompError
from dlcomp.support.atomic import blaming, replacing
from dlcomp.support.exports import of_extra

Curve = Sequence[tuple[int, float]]

_WIDTH, _HEIGHT = 60, 8


def as_text(curve: Curve) -> list[str]:
    counts, milliseconds = np.array([x for x, _ in curve]), np.array([1e3 * y for _, y in curve])
    low, high = milliseconds.min(), milliseconds.max()
    if low == high:
        return []
    columns = np.searchsorted(counts, np.linspace(0, counts[-1], _WIDTH), side="right") - 1
    rows = np.rint((high - milliseconds[columns]) / (high - low) * (_HEIGHT - 1))
    labels = {0: f"{high:.4g} ms", _HEIGHT - 1: f"{low:.4g} ms"}
    lines = (
        f"{labels.get(row, ''):>12} |" + "".join(np.where(rows == row, "*", " "))
        for row in range(_HEIGHT)
    )
    return [*map(str.rstrip, lines), f"{'0':>15}{f'{counts[-1]} schedules':>{_WIDTH - 1}}"]


def blank_figure(path: Path) -> Any:
    """Refuses now what `draw` would refuse after minutes of tuning."""
    figure = of_extra("tune", "matplotlib.figure", "a plot").Figure(
        figsize=(7, 4), layout="constrained"
    )
    if path.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise DlcompError(f"cannot tell the format of the plot {path}", "name a .svg or .png file")
    if not path.parent.is_dir():
        raise DlcompError(f"cannot write {path}: there is no folder {path.parent}")
    return figure


def draw(curve: Curve, figure: Any, path: Path) -> None:
    axes = figure.add_subplot(xlabel="schedules tried", ylabel="best time (estimated), ms")
    axes.step([x for x, _ in curve], [1e3 * y for _, y in curve], where="post")
    with blaming(path), replacing(path) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower())
