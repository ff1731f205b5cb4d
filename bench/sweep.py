"""Looks for cliffs: times single operators beside the faster peer, with fixed and dynamic sizes.

Exits with 1 if an output is wrong or a point is slow.
"""

import re
import statistics
import sys
import tempfile
from pathlib import Path

import click
import onnx

from comparison import compare_in, inferences, processes_for
from dlcomp.runtime.comparison import TOLERANCE
from engines import Setup
from suites import PEERS
from sweep_points import POINTS

CLIFF = 0.8
ENGINES = ("dlcomp", *PEERS)


@click.command(help=__doc__)
@click.option("--only", default="", metavar="REGEX", help="The points whose description has this.")
@click.option("--threads", type=click.IntRange(min=1), default=2, show_default=True)
@click.option("--rounds", type=click.IntRange(min=1), default=4, show_default=True)
@click.option("--seconds", default=0.02, show_default=True, help="For each engine in a round.")
def main(only: str, threads: int, rounds: int, seconds: float) -> None:
    speeds, wrong = {}, []
    cases = {f"{form} {x}": (x, form) for x in POINTS for form in ("fixed  ", "dynamic")}
    click.echo("".join(f"{title:>12}" for title in (*ENGINES, "× faster")))
    with tempfile.TemporaryDirectory() as folder, processes_for(ENGINES) as processes:
        for number, name in enumerate(x for x in cases if re.search(only, x)):
            (point, form), path = cases[name], Path(folder, f"{number}.onnx")
            onnx.save(point.model(is_dynamic=form == "dynamic"), path)
            setup = Setup(path, point.feed(), threads, tells_shapes=False)
            result = compare_in(processes, inferences(ENGINES, setup), rounds, seconds)
            ours, *theirs = times = result.milliseconds.values()
            speeds[name] = min(theirs) / ours
            if not result.error("dlcomp", "onnxruntime") <= TOLERANCE:
                wrong.append(name)
            click.echo("".join(f"{x:9.3f} ms" for x in times) + f"{speeds[name]:12.2f}  {name}")
    if not speeds:
        raise click.UsageError(f"no point matches '{only}'")
    slow = sorted((speed, name) for name, speed in speeds.items() if speed < CLIFF)
    mean = statistics.geometric_mean(speeds.values())
    click.echo(f"\n{len(speeds)} points, geometric mean {mean:.2f}, {len(slow)} under {CLIFF}")
    for line in [*(f"{speed:.2f}  {name}" for speed, name in slow), *(f"WRONG {x}" for x in wrong)]:
        click.echo(line)
    sys.exit(bool(slow or wrong))


if __name__ == "__main__":
    main()
