"""`dlcomp check --bisect` and `--reduce`, in which a crash is one more way to fail."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dlcomp.cli.arrays import inputs_for
from dlcomp.cli.bisection import find_culprit
from dlcomp.cli.reduction import reduce_model
from dlcomp.cli.trial import Trial, ask, run_reference
from dlcomp.compiler import probe
from dlcomp.compiler.options import Options
from dlcomp.frontend.onnx.order import node_name
from dlcomp.runtime.comparison import TOLERANCE


def diagnose(
    path: Path,
    options: Options,
    threads: int | None,
    input_files: Sequence[str],
    *,
    bisect: bool,
    reduce: bool,
) -> tuple[dict[str, Any], list[str]]:
    """The findings for a program, and in words."""
    inputs = inputs_for(ask(options, probe.list_inputs, path, options), input_files)
    oracle, expected = run_reference(path, options, inputs)
    trial = Trial(path, options, threads, inputs, expected)
    failure = trial.failure()
    facts: dict[str, Any] = {"passed": not failure, "reference": oracle, "tolerance": TOLERANCE}
    if failure is None:
        return facts, [f"agrees with {oracle} (tolerance {TOLERANCE:.0e})"]
    facts["problem"], lines = failure.words, [f"DIFFERS from {oracle}: {failure.words}"]
    if bisect:
        culprit = find_culprit(trial)
        facts["first_wrong"] = culprit and culprit.stop.name
        lines.append(
            f"first wrong after {culprit.stop}: {culprit.problem}"
            if culprit
            else "it did not fail again, so no pass can be named"
        )
    if reduce:
        written = Path(f"{path.stem}.reduced.onnx")
        nodes, arrays = reduce_model(trial, failure, written), written.with_suffix(".npz")
        facts["reduced"] = {"model": str(written), "input": str(arrays), "nodes": len(nodes)}
        lines.append(f"reduced to {written}, with its inputs in {arrays}:")
        lines += [f"  {node_name(node)} ({node.op_type})" for node in nodes]
    return facts, lines
