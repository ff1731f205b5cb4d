"""Times layers that torch-mlir has written in linalg and in TOSA, beside the same under `jit`.

pip install torch-mlir
python bench/upstream_ir.py
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np

import dlcomp
from comparison import Run, compare_runs
from dlcomp import ops
from processes import in_new_process

FORMS = ("linalg-on-tensors", "tosa")
Layer = Callable[..., Any]
"""It takes `ops` or PyTorch's functions, the input, and the weights."""


def mlp(f: Any, x: Any, w1: Any, b1: Any, w2: Any, b2: Any) -> Any:
    return f.relu(x @ w1 + b1) @ w2 + b2


def resnet_block(f: Any, x: Any, w1: Any, b1: Any, w2: Any, b2: Any) -> Any:
    conv = partial(f.conv2d, padding=1)
    return f.relu(conv(f.relu(conv(x, w1, b1)), w2, b2) + x)


def attention(f: Any, x: Any, wq: Any, wk: Any, wv: Any, wo: Any) -> Any:
    q, k, v = ((x @ w).reshape(1, 256, 8, 64).swapaxes(1, 2) for w in (wq, wk, wv))
    mixed = f.softmax(q @ k.swapaxes(2, 3) * 0.125, -1) @ v
    return mixed.swapaxes(1, 2).reshape(1, 256, 512) @ wo


LAYERS: dict[str, tuple[Layer, list[tuple[int, ...]]]] = {
    "MLP": (mlp, [(128, 512), (512, 2048), (2048,), (2048, 512), (512,)]),
    "ResNet block": (resnet_block, [(1, 64, 56, 56), *[(64, 64, 3, 3), (64,)] * 2]),
    "attention": (attention, [(1, 256, 512), *[(512, 512)] * 4]),
}


def arrays(name: str) -> list[Any]:
    random = np.random.default_rng(0)
    x, *weights = (random.standard_normal(shape, np.float32) for shape in LAYERS[name][1])
    return [x, *(w / 24 for w in weights)]


def export(name: str, form: str, path: Path) -> None:
    """torch-mlir has a copy of MLIR, so this needs a process of its own."""
    import torch
    from torch_mlir import fx

    x, *weights = map(torch.tensor, arrays(name))

    class Module(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.weights = torch.nn.ParameterList(weights)

        def forward(self, x: Any) -> Any:
            return LAYERS[name][0](torch.nn.functional, x, *self.weights)

    path.write_text(str(fx.export_and_import(Module().eval(), x, output_type=form)))


def load(name: str, path: Path | None, threads: int) -> Run:
    x, *weights = arrays(name)
    if path is None:
        traced = dlcomp.jit(lambda x: LAYERS[name][0](ops, x, *weights), threads=threads)
        model = traced.compile(x)
    else:
        model = dlcomp.compile(path, threads=threads)
    return lambda: {"y": model(x)}


@click.command(help=__doc__)
@click.option("--threads", default=2, show_default=True)
@click.option("--rounds", default=16, show_default=True)
def main(threads: int, rounds: int) -> None:
    print("| Layer | `jit`, ms | linalg | TOSA | Error |\n|---|---|---|---|---|")
    for name in LAYERS:
        with TemporaryDirectory() as folder:
            paths = {form: Path(folder, f"{form}.mlir") for form in FORMS}
            for form, path in paths.items():
                in_new_process(export, name, form, path)
            loaders = {x: partial(load, name, paths.get(x), threads) for x in ("jit", *FORMS)}
            result = compare_runs(loaders, rounds, 0.05)
        traced, *others = result.milliseconds.values()
        speeds = " | ".join(f"{traced / x:.2f}×" for x in others)
        error = max(result.error(form, "jit") for form in FORMS)
        print(f"| {name} | {traced:.2f} | {speeds} | {error:.0e} |", flush=True)


if __name__ == "__main__":
    main()
