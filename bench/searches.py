"""Compares the tuner's searches and cost models, by the trials that each needs to near the best.

Every schedule of a kernel's space is timed, and the searches are run against that table, so all
see the same times. None is told the default, and no model has learned from another kernel.

python bench/searches.py
"""

import math
import statistics
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from random import Random

import click
import numpy as np
import onnx

from dlcomp.compiler.options import Options, silent
from dlcomp.compiler.tuning_log import identity_of
from dlcomp.runtime.measuring.trials import Candidate, Comparison, Trials
from dlcomp.runtime.seeded import seeded_inputs
from dlcomp.support.choices import Choices, Decision
from dlcomp.tuning.builder import Builder
from dlcomp.tuning.cost_models import COST_MODELS, Example
from dlcomp.tuning.explorer import Explorer
from dlcomp.tuning.jobs import BuildInput, BuildResult
from dlcomp.tuning.measurers import ThisMachine
from dlcomp.tuning.searches import SEARCHES

NEAR, ROUND = math.log(1.03), 4
LEADERS, RETIMINGS = 60, 6
KERNELS = {
    "convolution": ("Conv", (1, 1024, 14, 14), (256, 1024, 1, 1)),
    "matmul": ("MatMul", (196, 1024), (1024, 384)),
}
DECISIONS = {"vectors": 1, "rows": 1, "depth_blocks": 1, "row_block_kib": 2, "unroll": 1}
"""Those that are varied, each over every so many of its options."""


@dataclass(frozen=True)
class Table:
    space: Sequence[Decision]
    identities: Mapping[tuple[int, ...], str]
    """Of the schedule that each legal point of the space leads to."""
    costs: Mapping[str, float]

    def identity(self, choices: Choices) -> str | None:
        return self.identities.get(tuple(choices.get(x.name, x.default) for x in self.space))


def measure(name: str, folder: Path) -> Table:
    operator, shape, weights = KERNELS[name]
    graph = f"g (float{list(shape)} x) => (y) {{ y = {operator}(x, w) }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]> {graph}')
    values = np.random.default_rng(0).standard_normal(weights, np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(values, "w"))
    builder = Builder(model.SerializeToString(), Options(), seeded_inputs, 1, folder)
    version = builder.version({}, silent)
    with closing(ThisMachine("host")) as measurer:
        slowest = measurer.submit(Comparison(), version.harness)()[0].slots.sum(axis=0).argmax()
        kernel = next(
            x for x in version.info.kernels if x.name == version.harness.slots[slowest].kernel
        )
        space = [
            _thinned(x) for x in builder.defaults[kernel.name].decisions if x.name in DECISIONS
        ]
        points, names = list(product(*(x.options for x in space))), [x.name for x in space]
        identities, libraries = {}, dict[str, bytes]()
        for start in range(0, len(points), 16):
            some = points[start : start + 16]
            requests = [BuildInput(kernel, dict(zip(names, x)), known=set(libraries)) for x in some]
            for point, built in zip(some, builder.build(requests)):
                if isinstance(built, BuildResult) and built.steps:
                    identities[point] = identity_of(built.steps)
                    libraries.setdefault(identities[point], built.library or b"")
        timings: dict[str, list[float]] = {x: [] for x in libraries}
        chosen = list(libraries)
        for turn in range(1 + RETIMINGS):
            candidates = [Candidate(kernel.name, libraries[x], is_checked=turn > 0) for x in chosen]
            for key, outcome in zip(
                chosen, measurer.submit(Trials(candidates, 7), version.harness)()
            ):
                timings[key].append(math.log(outcome.ratio or 100))
            chosen = sorted(timings, key=lambda x: statistics.median(timings[x]))[:LEADERS]
    return Table(space, identities, {x: statistics.median(y) for x, y in timings.items()})


def _thinned(decision: Decision) -> Decision:
    kept = {*decision.options[:: DECISIONS[decision.name]], decision.default}
    return replace(decision, estimates={x: decision.estimates[x] for x in kept})


def trials_needed(table: Table, search: str, cost_model: str, seed: int) -> int:
    model, goal = COST_MODELS[cost_model](), min(table.costs.values()) + NEAR
    explorer, examples = Explorer(SEARCHES[search], model, Random(seed), {}), dict[str, Example]()
    explorer.widen(table.space)
    while True:
        model.learn(list(examples.values()))
        if not (proposals := explorer.next(ROUND)):
            return len(table.costs)
        for choices in proposals:
            if (key := table.identity(choices)) is not None and key not in examples:
                examples[key] = Example(explorer.features(choices), table.costs[key])
                explorer.search.tell(choices, table.costs[key])
                if table.costs[key] <= goal:
                    return len(examples)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*KERNELS]))
@click.option("--seeds", type=click.IntRange(min=1), default=5, show_default=True)
def main(names: tuple[str, ...], seeds: int) -> None:
    for name in names or KERNELS:
        with tempfile.TemporaryDirectory() as folder:
            table = measure(name, Path(folder))
        best, count = min(table.costs.values()), len(table.costs)
        near = sum(x <= best + NEAR for x in table.costs.values())
        print(f"\n{name}: {near} of {count} schedules are within 3% of the best, which is", end=" ")
        print(
            f"{math.exp(-best):.2f}× the default; blind draws need {(count + 1) / (near + 1):.0f}"
        )
        print(f"| Search | {' | '.join(COST_MODELS)} |\n|---|{'--:|' * len(COST_MODELS)}")
        for search in SEARCHES:
            needed = (
                [trials_needed(table, search, x, n) for n in range(seeds)] for x in COST_MODELS
            )
            cells = (f"{statistics.mean(x):.0f} ({min(x)} to {max(x)})" for x in needed)
            print(f"| {search} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
