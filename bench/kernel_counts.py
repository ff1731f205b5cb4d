"""Counts the kernels that each model calls, by what they do.

python bench/kernel_counts.py resnet50 bert
"""

from collections import Counter
from itertools import pairwise

import click
from mlir import ir

import dlcomp
from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.core.declare import DECLARED, Op, Trait
from dlcomp.dialects.dlgraph.composites import Softmax
from dlcomp.dialects.dltensor.ops import Border, Relayout
from models import MODELS, model_inputs, model_path

KINDS = ("reducing", "elementwise", "layout", "border", "other")


def called_kernels(module: ir.Module) -> list[set[type[Op]]]:
    """The ops of each call's kernel."""
    contents = {
        functions.name_of(kernel): {DECLARED[op.name] for op in walk.nested(kernel, *DECLARED)}
        for kernel in functions.kernels(module.operation)
    }
    calls = walk.nested(module.operation, "func.call")
    return [contents[functions.callee_of(call)] for call in calls]


def kind_of(ops: set[type[Op]]) -> str:
    """A batch norm, ReLU or add that runs apart is "elementwise". "layout" only converts."""
    if any(cls.has(Trait.REDUCES) for cls in ops):
        return "reducing"
    if any(cls.has(Trait.ELEMENTWISE) for cls in ops):
        return "elementwise"
    if any(issubclass(cls, Relayout) for cls in ops):
        return "layout"
    return "border" if Border in ops else "other"


def longest_layer(kernels: list[set[type[Op]]]) -> int | None:
    """In kernels, from one softmax to the next."""
    places = [number for number, ops in enumerate(kernels) if Softmax in ops]
    return max((after - before for before, after in pairwise(places)), default=None)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, required=True, type=click.Choice(list(MODELS)))
@click.option("--dynamic", is_flag=True, help="Leave the sizes as the model declares them.")
@click.option("--target", default="host", show_default=True)
def main(names: tuple[str, ...], dynamic: bool, target: str) -> None:
    print(f"{'':20}" + "".join(f"{title:>12}" for title in (*KINDS, "per layer")))
    for name in names:
        shapes = {} if dynamic else {port: x.shape for port, x in model_inputs(name).items()}
        module = dlcomp.lower(model_path(name), "dltensor", shapes=shapes, target=target)
        kernels = called_kernels(module)
        counts = Counter(map(kind_of, kernels))
        cells = [*(counts[kind] for kind in KINDS), longest_layer(kernels) or "-"]
        print(f"{name:20}" + "".join(f"{cell:>12}" for cell in cells))


if __name__ == "__main__":
    main()
