"""Compares each model's workspace with the largest set of its tensors that are alive at once.

python bench/workspace.py resnet50 mobilenetv2 bert
"""

import click
from mlir import ir

from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.dialects.attributes import WORKSPACE
from dlcomp.dialects.core import functions, walk
from dlcomp.lowering.memory.liveness import Liveness
from dlcomp.lowering.memory.packing import Item, most_at_once
from dlcomp.lowering.memory.plan import leaves_the_plan
from models import MODELS, model_inputs, model_path

MOST_WASTE = 1.1


def alive_at_once(module: ir.Module) -> int:
    """In bytes. Inputs, weights and outputs are not in the workspace, and so do not count."""
    with module.context:
        liveness = Liveness(functions.entry(module.operation))
        return most_at_once(
            [
                Item(buffer.size, buffer.first, buffer.last)
                for buffer in liveness.buffers
                if buffer.allocation and buffer.uses and isinstance(buffer.size, int)
                if not leaves_the_plan(buffer, liveness)
            ]
        )


def measure(name: str) -> tuple[int, int, int]:
    """The bytes alive at once before any reuse, those after it, and the workspace's."""
    shapes = {port: array.shape for port, array in model_inputs(name).items()}
    module = Pipeline.of(Options(shapes=shapes), end="linalg").lower(model_path(name))
    alive = []
    for step in Pipeline.of(Options(), "linalg", "memref").steps:
        if step.name in {"expose-copies", "plan-memory"}:
            alive.append(alive_at_once(module))
        Pipeline(Options(), [step]).run(module)
    allocations = walk.nested(module.operation, "memref.alloc")
    (workspace,) = (x.result for x in allocations if WORKSPACE in x.attributes)
    return alive[0], alive[1], ir.MemRefType(workspace.type).shape[0]


@click.command(help=__doc__)
@click.argument("names", nargs=-1, required=True, type=click.Choice(list(MODELS)))
def main(names: tuple[str, ...]) -> None:
    print(f"{'MB':12} {'alive':>8} {'in place':>9} {'workspace':>10} {'ratio':>6}")
    ratios = []
    for name in names:
        before, after, workspace = (size / 1e6 for size in measure(name))
        ratios.append(workspace / after)
        print(f"{name:12} {before:8.2f} {after:9.2f} {workspace:10.2f} {ratios[-1]:6.3f}")
    raise SystemExit(max(ratios) > MOST_WASTE)


if __name__ == "__main__":
    main()
