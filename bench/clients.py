"""Runs the jobs of `client_jobs.py` on ONNX Runtime and under `dlcomp exec`, in turns.

It needs those libraries, whose pins suit no other extra: install the extra `clients` by itself.
Exits with 1 if a result differs.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import click
import numpy as np

from client_jobs import JOBS
from dlcomp.runtime.comparison import relative_error

TOLERANCE = 1e-3


def outcome(name: str, *, is_ours: bool) -> Any:
    command = [sys.executable, *["-m", "dlcomp", "exec"] * is_ours]
    script = str(Path(__file__).with_name("client_jobs.py"))
    done = subprocess.run([*command, script, name], capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(f"{name} failed:\n{done.stderr[-3000:]}")
    found = json.loads(done.stdout.splitlines()[-1])
    assert found["is_ours"] == is_ours
    return found


def difference(ours: Any, theirs: Any) -> float:
    got, wanted = np.asarray(ours), np.asarray(theirs)
    return relative_error(got, wanted) if wanted.dtype.kind == "f" else float(ours != theirs)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(JOBS)))
@click.option("--rounds", default=2, show_default=True, type=click.IntRange(1))
def main(names: list[str], rounds: int) -> None:
    print("| job | dlcomp ms | ONNX Runtime ms | speed | error |\n| --- |" + " --: |" * 4)
    errors = []
    for name in names or JOBS:
        turns = [[outcome(name, is_ours=x) for x in (False, True)] for _ in range(rounds)]
        theirs, ours = (1000 * min(x["seconds"] for x in side) for side in zip(*turns))
        errors.append(error := difference(turns[0][1]["result"], turns[0][0]["result"]))
        print(
            f"| {name} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f} | {error:.0e} |",
            flush=True,
        )
    sys.exit(max(errors) > TOLERANCE)


if __name__ == "__main__":
    main()
