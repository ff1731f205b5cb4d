"""Einsum, as diagonals, sums and a chain of contractions."""

import re
import string
from collections import Counter
from dataclasses import dataclass

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.precision import in_working_type

_TERM = r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?"
_EQUATION = re.compile(rf"{_TERM}(,{_TERM})*(->{_TERM})?")


@dataclass(frozen=True)
class Term:
    """A tensor with a letter for each axis."""

    tensor: Tensor
    labels: str

    def arranged(self, labels: str) -> "Term":
        """Summed over the axes that `labels` lacks, with the others in that order."""
        summed = [axis for axis, label in enumerate(self.labels) if label not in labels]
        kept = [label for label in self.labels if label in labels]
        total = build.reduce(self.tensor, "sum", summed)
        return Term(build.transpose(total, map(kept.index, labels)), labels)

    def only(self, wanted: str) -> "Term":
        return self.arranged("".join(label for label in self.labels if label in wanted))

    def diagonals(self) -> "Term":
        """With each repeated label once."""
        repeated = [label for label, times in Counter(self.labels).items() if times > 1]
        if not repeated:
            return self
        label = repeated[0]
        x = arrays.move_axis(self.tensor, self.labels.index(label), -1)
        x = arrays.move_axis(x, self.labels.replace(label, "", 1).index(label), -1)
        *outer, rows, size = x.shape
        build.check_equal(rows, size, f"the sizes of the axes '{label}'")
        diagonal = build.narrow(build.reshape(x, [*outer, size * size]), -1, 0, size, size + 1)
        return Term(diagonal, self.labels.replace(label, "", 2) + label).diagonals()

    def broadcast(self, extents: dict[str, Size]) -> "Term":
        return Term(build.broadcast(self.tensor, [extents[x] for x in self.labels]), self.labels)


@in_working_type
def einsum(*operands: Tensor, equation: str) -> Tensor:
    inputs, output = _parse(equation.replace(" ", ""), [x.rank for x in operands])
    terms = [Term(x, labels).diagonals() for x, labels in zip(operands, inputs)]
    extents: dict[str, Size] = {}
    for term in terms:
        for label, size in zip(term.labels, term.tensor.shape):
            (extents[label],) = build.broadcast_shapes([extents.get(label, 1)], [size])

    result, *others = (term.broadcast(extents) for term in terms)
    while others:
        operand, *others = others
        needed = output + "".join(term.labels for term in others)
        lhs, rhs = result.only(needed + operand.labels), operand.only(needed + result.labels)
        labels = "".join(x for x in dict.fromkeys(needed) if x in lhs.labels + rhs.labels)
        pairwise = f"{lhs.labels},{rhs.labels}->{labels}"
        result = Term(build.contract(pairwise, lhs.tensor, rhs.tensor), labels)
    return result.arranged(output).tensor


def _parse(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with unused letters for the ellipsis."""
    if not _EQUATION.fullmatch(equation):
        raise DlcompError(f"'{equation}' is not an equation in Einstein's notation")
    left, arrow, output = equation.partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks):
        raise DlcompError(f"'{equation}' has {len(terms)} terms for {len(ranks)} inputs")
    if not arrow:
        output = "..." + "".join(sorted(x for x in left if x.isalpha() and left.count(x) == 1))

    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    widths = [max(rank - len(term.replace("...", "")), 0) for term, rank in zip(terms, ranks)]
    ellipsis = spare[: max(widths)]
    inputs = [t.replace("...", ellipsis[len(ellipsis) - n :]) for t, n in zip(terms, widths)]
    for term, labels, rank in zip(terms, inputs, ranks):
        if len(labels) != rank:
            raise DlcompError(f"the term '{term}' does not fit an input of rank {rank}")
    output = output.replace("...", ellipsis)
    if len(set(output) & set("".join(inputs))) < len(output):
        raise DlcompError(f"each letter of the result of '{equation}' must be an input's, and once")
    return inputs, output
