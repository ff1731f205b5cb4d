"""Cuts a model that fails down to a few nodes that fail in the same way."""

import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import click
import onnx

from dlcomp.cli.arrays import write_arrays
from dlcomp.cli.check.compare import Arrays, load_model
from dlcomp.cli.check.rounding import tolerances
from dlcomp.cli.check.subgraphs import Cutter, with_every_value_as_output
from dlcomp.cli.check.trial import Failure, Trial, reference_outputs
from dlcomp.errors import DlcompError
from dlcomp.support.atomic import blaming, replacing
from dlcomp.support.folders import scratch_folder

T = TypeVar("T")


def minimise(items: Sequence[T], fails: Callable[[list[T]], bool]) -> list[T]:
    """Drops ever shorter runs of the items, until no single one can go."""
    kept, length = list(items), len(items)
    while True:
        length, start, count = -(-min(length, len(kept)) // 2), 0, len(kept)
        while start < len(kept):
            if (rest := kept[:start] + kept[start + length :]) and fails(rest):
                kept = rest
            else:
                start += length
        if length <= 1 and len(kept) == count:
            return kept


def reduce_model(trial: Trial, failure: Failure, path: Path) -> list[onnx.NodeProto]:
    """Writes the smaller model to `path`, and its inputs beside it. Gives its nodes."""
    model, options = load_model(trial.path), replace(trial.options, shapes={})
    with scratch_folder() as folder:
        candidate = folder / "candidate.onnx"

        def reference(part: onnx.ModelProto, inputs: Arrays) -> Arrays:
            onnx.save(part, candidate)
            with redirect_stderr(io.StringIO()):  # The notes of which runtime it is were shown.
                return reference_outputs(candidate, options, inputs)

        def fails(nodes: list[onnx.NodeProto]) -> bool:
            if not cutter.can_cut(nodes):
                return False
            part, inputs = cutter.cut(nodes)
            try:
                expected = reference(part, inputs)
                allowed = tolerances(candidate, [(inputs, expected)])
            except DlcompError:
                return False
            found = Trial(candidate, options, trial.threads, inputs, expected, allowed).failure()
            if found is None or found.kind != failure.kind:
                return False
            click.echo(f"reducing: {len(nodes)} of {len(cutter.nodes)} nodes fail", err=True)
            return True

        values = trial.inputs | reference(with_every_value_as_output(model), trial.inputs)
        cutter = Cutter(model, values, trial.options.shapes)
        nodes = minimise(cutter.nodes, fails)
    part, inputs = cutter.cut(nodes) if len(nodes) < len(cutter.nodes) else (model, trial.inputs)
    with blaming(path), replacing(path) as partial:
        partial.write_bytes(part.SerializeToString())
    write_arrays(path.with_suffix(".npz"), inputs)
    return nodes
