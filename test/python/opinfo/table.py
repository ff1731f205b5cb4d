"""Writes docs/reference/torch-operators.md."""

import textwrap
from collections import Counter, defaultdict

import torch

from opinfo.judge import FURTHER_MODES, MODES, OF_LARGEST, RELATIVE

VERDICTS = "compiled", "drawn", "fallback", "wrong", "failing", "not captured"

_INTRODUCTION = """\
# PyTorch's operators

<!-- Written by `python -m opinfo --table FILE`, from test/python. -->

These are the operators of OpInfo, PyTorch {version}'s own list. Up to {samples} samples of each,
drawn by a seed, ran under [`torch.compile`](../guides/pytorch.md) and in eager mode: in float32, in
int64, and in float32 with a backward pass. Types, shapes, strides, written arguments, gradients and
the random generator must agree too. A float may differ by {relative:g} of itself plus
{of_largest:g} of the largest, or of 1, from eager's in float32 or else in float64. *Drawn* ones are
compiled but for their random numbers, which PyTorch's generator gives.
The share is of the captured ones.
"""


def summary(outcomes):
    rows = [f"| Mode | {' | '.join(VERDICTS)} | share compiled |", "|---|" + "--:|" * 7]
    for mode in (x for x in MODES | FURTHER_MODES if any(y.mode == x for y in outcomes)):
        counts = Counter(outcome.verdict for outcome in outcomes if outcome.mode == mode)
        share = counts["compiled"] / max(counts.total() - counts["not captured"], 1)
        rows.append(f"| {mode} | {' | '.join(str(counts[x]) for x in VERDICTS)} | {share:.1%} |")
    return "\n".join(rows)


def _names(outcomes, everything):
    """With its modes, where an operator fares otherwise in others."""
    modes, total = defaultdict(list), Counter(outcome.operator for outcome in everything)
    for outcome in outcomes:
        modes[outcome.operator].append(outcome.mode)
    return ", ".join(
        f"`{name}`" + (f" ({', '.join(its)})" if len(its) < total[name] else "")
        for name, its in sorted(modes.items())
    )


def page(outcomes, samples):
    version = torch.__version__.partition("+")[0]
    figures = {"samples": samples, "relative": RELATIVE, "of_largest": OF_LARGEST}
    parts = [_INTRODUCTION.format(version=version, **figures).rstrip(), summary(outcomes)]
    titles = {
        "wrong": "Wrong",
        "failing": "Failing",
        "fallback": "Left to PyTorch, in whole or in part",
        "drawn": "Drawn",
        "not captured": "Not captured by Dynamo in one graph",
        "compiled": "Compiled",
    }
    for verdict, title in titles.items():
        if names := _names([x for x in outcomes if x.verdict == verdict], outcomes):
            parts += [f"## {title}", textwrap.fill(names, 120, break_long_words=False)]
    return "\n\n".join(parts) + "\n"
