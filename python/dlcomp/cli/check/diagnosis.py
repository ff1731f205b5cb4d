"""`dlcomp check --bisect` and `--reduce`, in which a crash is one more way to fail."""

from collections.abc import Sequence
from itertools import count
from os.path import lexists
from pathlib import Path
from typing import Any

from dlcomp.cli.check.bisection import find_culprit
from dlcomp.cli.check.compare import is_disputed
from dlcomp.cli.check.reduction import reduce_model
from dlcomp.cli.check.rounding import tolerances
from dlcomp.cli.check.trial import Trial, ask, reference_cases
from dlcomp.compiler.debug import probe
from dlcomp.compiler.options import Options
from dlcomp.frontend.onnx.order import node_name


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
    specs = ask(options, probe.list_inputs, path, options)
    oracle, cases = reference_cases(path, options, specs, input_files)
    allowed = tolerances(path, cases)
    for case in cases:
        trial = Trial(path, options, threads, *case, allowed)
        if (failure := trial.failure()) and not is_disputed(path, case, cases):
            break
    else:
        failure = None
    facts: dict[str, Any] = {
        "passed": not failure,
        "reference": oracle,
        "tolerance": allowed.largest,
    }
    if failure is None:
        return facts, [f"agrees with {oracle} (tolerance {allowed.largest:.0e})"]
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
        written = _free_name(path.stem)
        nodes, arrays = reduce_model(trial, failure, written), written.with_suffix(".npz")
        facts["reduced"] = {"model": str(written), "input": str(arrays), "nodes": len(nodes)}
        lines.append(f"reduced to {written}, with its inputs in {arrays}:")
        lines += [f"  {node_name(node)} ({node.op_type})" for node in nodes]
    return facts, lines


def _free_name(stem: str) -> Path:
    """The user has named neither the model's file nor that of its inputs, so none is replaced."""
    names = (Path(f"{stem}.reduced{n if n > 1 else ''}.onnx") for n in count(1))
    return next(x for x in names if not (lexists(x) or lexists(x.with_suffix(".npz"))))
