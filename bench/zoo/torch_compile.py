"""Runs the models of `from_torch.py` under torch.compile: `torch_compile.py MODE [NAME ...]`.

"inference" takes two sizes, which are dynamic; "training" does one step. Exits with 1 if wrong.
"""

import sys
import time
from typing import Any

import torch
from from_torch import ARCHITECTURES, Traced, example, seed_weights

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


def error(name: str, is_training: bool) -> float:
    """The largest difference from eager mode, over the largest value of its group."""
    torch.manual_seed(0)
    torch.compiler.reset()
    model = Traced(architecture := ARCHITECTURES[name]).train(is_training)
    seed_weights(model)
    compiled, errors = torch.compile(model, backend="dlcomp", dynamic=not is_training), []
    for number in [0] if is_training else [0, 2]:
        inputs = [example(x, axes, number) for x, axes in architecture.inputs.items()]
        for ours, eager in zip(outcome(model, compiled, inputs), outcome(model, model, inputs)):
            got, wanted = (torch.cat([x.flatten() for x in group]) for group in (ours, eager))
            errors.append((got - wanted).abs().max() / wanted.abs().max())
    return float(torch.stack(errors).max())


def main(mode: str, *names: str) -> bool:
    errors = []
    for name in names or ARCHITECTURES:
        start = time.perf_counter()
        errors.append(error(name, {"inference": False, "training": True}[mode]))
        print(f"{name:16} {errors[-1]:.1e}  {time.perf_counter() - start:.0f} s", flush=True)
    return not all(each <= TOLERANCE for each in errors)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
