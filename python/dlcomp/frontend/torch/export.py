"""Imports an exported program as the function `@main`."""

import copy
import warnings
from typing import Any

import torch
from mlir import ir
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

from dlcomp.compiler.modules import Input, new_entry, port_of, printed
from dlcomp.dialects.core import Tensor, functions, walk
from dlcomp.dialects.core.context import new_module
from dlcomp.dialects.core.locations import located, plain_errors
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Symbol, sizes
from dlcomp.errors import DlcompError
from dlcomp.frontend.torch.assumptions import check_guards, check_ranges, guards_of
from dlcomp.frontend.torch.aten import IMPORTERS, name_of
from dlcomp.frontend.torch.aten.complex_numbers import COMPLEX_IMPORTERS, Complex
from dlcomp.frontend.torch.captured import edit
from dlcomp.frontend.torch.decompositions import decompositions
from dlcomp.frontend.torch.dropout import bypass_idle_dropout
from dlcomp.frontend.torch.graph import (
    GraphImporter,
    check_tensor,
    constant,
    is_operator,
    number_type,
    traced,
)
from dlcomp.frontend.torch.interpolation import interpolate_by_axis
from dlcomp.frontend.torch.symbols import SYMBOLIC, expression
from dlcomp.frontend.torch.tensors import parts_axis, to_dtype
from dlcomp.support.sources import PrintedModule

_BY_WAY_OF_ONNX = "use torch.compile, or compile the file that torch.onnx.export writes"


def import_program(exported: ExportedProgram) -> PrintedModule:
    guards, program = guards_of(exported), _functional(exported)
    _check_supported(program)
    placeholders = program.graph.find_nodes(op="placeholder")
    specs = dict(zip(placeholders, program.graph_signature.input_specs, strict=True))
    given = [x for x in placeholders if specs[x].kind == InputKind.USER_INPUT]
    given = [x for x in given if isinstance(traced(x), (torch.Tensor, *SYMBOLIC))]
    held = {**program.state_dict, **program.constants}
    with new_module() as module, plain_errors():
        entry, importer = new_entry([*map(_declared, given)]), GraphImporter()
        with ir.InsertionPoint(walk.body(entry)):
            inputs = dict(zip(given, map(Tensor, walk.body(entry).arguments)))
            check_ranges(inputs, exported)
            importer.bind(inputs)
            check_guards(guards, importer.symbols)
            for node, spec in specs.items():
                if spec.target in held and node.users:
                    with located(ir.Location.name(f"'{spec.target}'")):
                        importer.values[node] = constant(held[spec.target])
            importer.run(program.graph.nodes)
            results = _named_results(importer, program, exported)
        functions.finish(entry, [tensor.value for tensor in results.values()])
        functions.set_port_attributes(entry, "res", [_port(*each) for each in results.items()])
        return printed(module)


def _functional(exported: ExportedProgram) -> ExportedProgram:
    """Decomposed, with a new value for each write in place."""
    program = copy.copy(exported)
    program._graph_module = copy.deepcopy(exported.graph_module)
    edit(program.graph_module, bypass_idle_dropout, interpolate_by_axis)
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about PyTorch's own code.
            return program.run_decompositions(decompositions())
    except Exception as error:  # PyTorch's errors have no common base.
        reason = str(error).strip().partition("\n")[0]
        raise DlcompError(f"PyTorch cannot decompose the program: {reason}") from error


def _check_supported(program: ExportedProgram) -> None:
    outputs = program.graph_signature.output_specs
    if changed := [spec.target for spec in outputs if spec.kind.name.endswith("MUTATION")]:
        raise DlcompError(
            f"the program changes {', '.join(map(repr, changed))} in place, "
            "but a compiled model only gives outputs",
            "call eval() before exporting, return the new value, or use torch.compile",
        )
    graphs = [module.graph for module in program.graph_module.modules() if hasattr(module, "graph")]
    used = {name_of(node.target) for graph in graphs for node in graph.nodes if is_operator(node)}
    if missing := sorted(used - IMPORTERS.keys() - COMPLEX_IMPORTERS.keys()):
        message = f"the program has operators that are not supported: {', '.join(missing)}"
        raise DlcompError(message, _BY_WAY_OF_ONNX)


def _declared(node: Node) -> Input:
    if not isinstance(value := traced(node), torch.Tensor):
        return node.name, number_type(value), ()
    with located(ir.Location.name(f"input '{node.name}'")):
        check_tensor(value)
    exprs = map(expression, value.shape)
    shape = [int(x) if x.is_Integer else str(x) if x.is_Symbol else None for x in exprs]
    return node.name, to_dtype(value.dtype), [*shape, *parts_axis(value)]


def _named_results(
    importer: GraphImporter, program: ExportedProgram, exported: ExportedProgram
) -> dict[str, Tensor]:
    """Under the names that they had before they were decomposed."""

    def outputs(of: ExportedProgram) -> list[Any]:
        pairs = zip(of.graph.output_node().args[0], of.graph_signature.output_specs, strict=True)
        return [output for output, spec in pairs if spec.kind == OutputKind.USER_OUTPUT]

    results: dict[str, Tensor] = {}
    for number, (output, before) in enumerate(zip(outputs(program), outputs(exported))):
        if (value := importer.value(output)) is None:
            continue
        if isinstance(value, Complex):
            value = value.pairs()
        elif not isinstance(value, Tensor):
            value = build.scalar(
                value, number_type(traced(output) if isinstance(output, Node) else value)
            )
        name = getattr(before, "name", "output")
        results[f"{name}_{number}" if name in results else name] = value
    return results


def _port(name: str, tensor: Tensor) -> dict[str, ir.Attribute]:
    atoms = map(sizes.as_atom, tensor.shape)
    return port_of(
        name, [x.name if isinstance(x, Symbol) and x.name != "?" else None for x in atoms]
    )
