"""A captured graph, compiled for the arguments of one call and for those that are like them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from dlcomp import api
from dlcomp.errors import DlcompError
from dlcomp.frontend.torch.dynamo.tensors import to_array, to_tensor
from dlcomp.frontend.torch.dynamo.weights import is_weight
from dlcomp.frontend.torch.export import changed_tensors, exporting, without_writes

_SCALAR_TYPES = {
    (bool, torch.SymBool): torch.bool,
    (int, torch.SymInt): torch.int64,
    (float, torch.SymFloat): torch.float64,
}


class _OfTensors(torch.nn.Module):  # type: ignore[misc]
    """The graph as a function from tensors to tensors, which is all that ONNX has."""

    def __init__(self, graph: torch.fx.GraphModule, arguments: Sequence[Any], freeze: bool) -> None:
        super().__init__()
        self.graph = graph
        self.traced = [x.meta["example_value"] for x in graph.graph.find_nodes(op="placeholder")]
        tensors = [n for n, x in enumerate(arguments) if isinstance(x, torch.Tensor)]
        self.passed = [n for n in tensors if not (freeze and is_weight(arguments[n]))]
        axes = {
            size.node.expr: (n, axis)
            for n in self.passed
            for axis, size in enumerate(self.traced[n].shape)
            if isinstance(size, torch.SymInt)
        }
        self.sizes = {
            n: axes[x.node.expr]
            for n, x in enumerate(self.traced)
            if isinstance(x, torch.SymInt) and x.node.expr in axes
        }
        """For an argument that is a size, the tensor and the axis that have it."""
        known = {*self.passed, *self.sizes}
        self.fixed = {n: x for n, x in enumerate(arguments) if n not in known}
        for n in self.fixed.keys() & tensors:
            self.register_buffer(f"weight{n}", arguments[n].detach())
        self.updated: list[int] = []
        """The arguments that it writes to. Their new values are its last results."""

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        values = {n: getattr(self, f"weight{n}", x) for n, x in self.fixed.items()}
        values |= zip(self.passed, tensors)
        values |= {n: values[tensor].shape[axis] for n, (tensor, axis) in self.sizes.items()}
        values |= {n: values[n].clone() for n in self.updated}
        results = self.graph(*(values[n] for n in sorted(values)))
        return *(_as_tensor(x) for x in results if x is not None), *map(values.get, self.updated)

    def export(self, arguments: Sequence[Any]) -> torch.export.ExportedProgram:
        dynamic = tuple(
            {
                axis: torch.export.Dim.AUTO
                for axis, size in enumerate(self.traced[n].shape)
                if isinstance(size, torch.SymInt)
            }
            for n in self.passed
        )
        # Copies, since the exporter takes a tensor that is passed twice for one input.
        examples = tuple(arguments[n].detach().clone() for n in self.passed)
        with exporting():
            return torch.export.export(
                self, examples, dynamic_shapes=(dynamic,) if dynamic else None
            )


class Variant:
    def __init__(
        self, graph: torch.fx.GraphModule, arguments: Sequence[Any], freeze: bool, **options: Any
    ) -> None:
        for frozen in (freeze, False):  # Weights that it writes to cannot be constants.
            self.function = function = _OfTensors(graph, arguments, frozen)
            program = function.export(arguments)
            numbers = dict(zip(program.graph_signature.user_inputs, function.passed))
            if numbers.keys() >= set(changed := changed_tensors(without_writes(program))):
                break
        else:
            raise DlcompError(f"the function writes to a constant: {', '.join(changed)}")
        if changed:
            function.updated = [numbers[name] for name in changed]
            program = function.export(arguments)
        self.is_frozen = frozen
        self.model = api.compile(program, **options)
        traced = {x.name: x.meta["val"] for x in program.graph.find_nodes(op="placeholder")}
        self.limits = [
            (n, axis, *_limits(size, program))
            for n, name in zip(function.passed, program.graph_signature.user_inputs, strict=True)
            for axis, size in enumerate(traced[name].shape)
            if isinstance(function.traced[n].shape[axis], torch.SymInt)
        ]
        """The exporter may assume more of a dynamic size than PyTorch checks before a call."""
        (output,) = graph.graph.find_nodes(op="output")
        self.results = [getattr(x, "meta", {}).get("example_value", x) for x in output.args[0]]

    def fits(self, arguments: Sequence[Any]) -> bool:
        """Apart from the weights."""
        numbers = ((n, x) for n, x in self.function.fixed.items() if not torch.is_tensor(x))
        return all(arguments[n] == value for n, value in numbers) and all(
            low <= arguments[n].shape[axis] <= high for n, axis, low, high in self.limits
        )

    def run(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        for n in self.function.updated:
            _check_apart(arguments[n], [x for other, x in enumerate(arguments) if other != n])
        arrays = self.model(*(to_array(arguments[n]) for n in self.function.passed))
        tensors = map(to_tensor, arrays if isinstance(arrays, tuple) else [arrays])
        results = tuple(
            None if x is None else next(tensors) if torch.is_tensor(x) else next(tensors).item()
            for x in self.results
        )
        for n, tensor in zip(self.function.updated, tensors, strict=True):
            arguments[n].copy_(tensor)
        return results


def _limits(size: Any, program: torch.export.ExportedProgram) -> tuple[float, float]:
    if not isinstance(size, torch.SymInt) or size.node.expr.is_number:
        return int(size), int(size)
    bounds = program.range_constraints.get(size.node.expr)
    return (0, np.inf) if bounds is None else (float(bounds.lower), float(bounds.upper))


def _check_apart(updated: torch.Tensor, others: Sequence[Any]) -> None:
    written = to_array(updated)
    if any(torch.is_tensor(x) and np.shares_memory(to_array(x), written) for x in others):
        raise DlcompError(
            "the function writes to a tensor that shares its memory with another input",
            "pass a clone of one of them",
        )


def _as_tensor(value: Any) -> torch.Tensor:
    dtype = next((x for kinds, x in _SCALAR_TYPES.items() if isinstance(value, kinds)), None)
    return value if dtype is None else torch.scalar_tensor(value, dtype=dtype)
