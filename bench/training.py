"""Times a training step beside PyTorch, eager and with torch.compile, and compares the gradients.

python bench/training.py             # all
python bench/training.py cnn --threads 1
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

import dlcomp
from comparison import compare_runs
from dlcomp import ops
from networks_to_train import NETWORKS, Parameters

RATE = 0.01
ENGINES = ("dlcomp", "eager", "torch.compile")
Step = Callable[[], Parameters]
"""Does the forward pass, the backward pass and the update. Gives the parameters."""


def with_dlcomp(name: str, threads: int) -> Step:
    network = NETWORKS[name]
    parameters, batch = network.start()

    @dlcomp.jit(threads=threads)
    def step(parameters: Parameters, *batch: Any) -> Any:
        loss, gradients = dlcomp.value_and_grad(network.loss)(parameters, *batch)
        return loss, ops.tree_map(lambda w, g: w - RATE * g, parameters, gradients)

    def run() -> Parameters:
        nonlocal parameters
        _, parameters = step(parameters, *batch)
        return dict(parameters)

    return run


def with_torch(name: str, threads: int, compiles: bool) -> Step:
    import torch

    torch.set_num_threads(threads)
    network = NETWORKS[name]
    start, arrays = network.start()
    parameters = {key: torch.tensor(x, requires_grad=True) for key, x in start.items()}
    batch, optimiser = [*map(torch.tensor, arrays)], torch.optim.SGD(parameters.values(), RATE)
    loss = torch.compile(network.loss_in_torch) if compiles else network.loss_in_torch
    views = {key: x.detach().numpy() for key, x in parameters.items()}

    def run() -> Parameters:
        optimiser.zero_grad()
        loss(parameters, *batch).backward()
        optimiser.step()
        return views

    return run


def _load(engine: str, name: str, threads: int) -> Step:
    is_ours = engine == "dlcomp"
    return with_dlcomp(name, threads) if is_ours else with_torch(name, threads, engine != "eager")


def compare(name: str, threads: int, rounds: int, engines: tuple[str, ...]) -> str:
    result = compare_runs({x: partial(_load, x, name, threads) for x in engines}, rounds, 0.1)
    ours, *peers = result.milliseconds.values()
    error = result.error("dlcomp", "eager")
    cells = [name, str(threads), f"{ours:.2f}", *(f"{x:.2f} | {x / ours:.2f}×" for x in peers)]
    return f"| {' | '.join(cells)} | {error:.0e} |"


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(NETWORKS)))
@click.option("--threads", multiple=True, default=[1, 2], show_default=True)
@click.option("--rounds", default=16, show_default=True)
@click.option("--eager-only", is_flag=True, help="Leave out torch.compile, which is slow to start.")
def main(names: tuple[str, ...], threads: tuple[int, ...], rounds: int, eager_only: bool) -> None:
    engines = ENGINES[: 2 if eager_only else 3]
    titles = [
        "Network",
        "Threads",
        "dlcomp, ms",
        *(y for x in engines[1:] for y in (f"{x}, ms", "Speed")),
        "Error",
    ]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for name in names or NETWORKS:
        for count in threads:
            print(compare(name, count, rounds, engines), flush=True)


if __name__ == "__main__":
    main()
