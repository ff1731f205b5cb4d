"""Runs the models of `from_torch.py` under torch.compile: `torch_compile.py MODE [NAME ...]`.

"inference" takes two sizes, which are dynamic, and so does "exported", by way of `torch.export`;
"training" does one step. Exits with 1 if wrong.
"""

import sys
import time
from typing import Any

import torch
from from_torch import ARCHITECTURES, Architecture, Traced, example, seed_weights
from torch.export import Dim
from torch.utils._pytree import tree_leaves

import dlcomp

TOLERANCE = 1e-4


def outcome(model: Any, call: Any, inputs: list[Any]) -> list[list[Any]]:
    """Each output, and all gradients as one group."""
    torch.manual_seed(1)
    model.zero_grad()
    with torch.set_grad_enabled(model.training):
        outputs = call(*inputs)
    if not model.training:
        return [[x] for x in outputs]
    losses = [(x * torch.linspace(1, 2, x.shape[-1])).sin().mean() for x in outputs]
    torch.stack(losses).sum().backward()
    gradients = [torch.zeros_like(x) if x.grad is None else x.grad for x in model.parameters()]
    return [*([x.detach()] for x in outputs), gradients]


def examples(architecture: Architecture, number: int) -> list[Any]:
    return [example(x, axes, number) for x, axes in architecture.inputs.items()]


def exported(model: Any, architecture: Architecture) -> Any:
    dynamic = tuple(
        [Dim.AUTO if isinstance(axis, str) else None for axis in axes]
        for axes in architecture.inputs.values()
    )
    return torch.export.export(model, (*examples(architecture, 0),), dynamic_shapes=(dynamic,))


def takes(program: Any, inputs: list[Any]) -> bool:
    """By PyTorch's own check: tracing may have narrowed a range, or fixed a size."""
    try:
        program.module()(*inputs)
    except (AssertionError, RuntimeError):
        return False
    return True


def as_function(program: Any) -> Any:
    compiled = dlcomp.compile(program)
    return lambda *inputs: [*map(torch.from_numpy, tree_leaves(compiled(*inputs)))]


def error(name: str, mode: str) -> float:
    """The largest difference from eager mode, over the largest value of its group."""
    torch.manual_seed(0)
    torch.compiler.reset()
    is_training = {"inference": False, "exported": False, "training": True}[mode]
    model = Traced(architecture := ARCHITECTURES[name]).train(is_training)
    seed_weights(model)
    compiled, errors = torch.compile(model, backend="dlcomp", dynamic=not is_training), []
    if mode == "exported":
        compiled = as_function(program := exported(model, architecture))
    for number in [0] if is_training else [0, 2]:
        inputs = examples(architecture, number)
        if mode == "exported" and number and not takes(program, inputs):
            print(f"{name:16} was not exported for the second size")
            continue
        for ours, eager in zip(outcome(model, compiled, inputs), outcome(model, model, inputs)):
            got, wanted = (torch.cat([x.flatten() for x in group]) for group in (ours, eager))
            errors.append((got - wanted).abs().max() / wanted.abs().max())
    return float(torch.stack(errors).max())


def main(mode: str, *names: str) -> bool:
    errors = []
    for name in names or ARCHITECTURES:
        start = time.perf_counter()
        errors.append(error(name, mode))
        print(f"{name:16} {errors[-1]:.1e}  {time.perf_counter() - start:.0f} s", flush=True)
    return not all(each <= TOLERANCE for each in errors)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
