"""The long run: `python -m random_graphs --graphs 20000`, from test/python.

Each failure is saved as a model with its inputs, for `dlcomp check --bisect --reduce`.
"""

import argparse
import multiprocessing
import sys
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

from dlcomp.frontend.onnx.registry import importers
from dlcomp.passes.infra.registry import load_builtin_passes
from dlcomp.target.instruction_sets import runnable_targets
from random_graphs.generate import draw_cases
from random_graphs.judge import after_stage, judge, natively

PATIENCE_SECONDS = 1800


def judge_in_child(cases, engine):
    """The verdicts, or what the child died of."""

    def work():
        try:
            sender.send(judge(cases, engine))
        except Exception:
            sender.send(traceback.format_exc())

    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(PATIENCE_SECONDS) else "it hangs"
    except EOFError:
        child.join()
        return f"it died with status {child.exitcode}"
    finally:
        child.kill()
        child.join()


def verdicts_of(cases, engine):
    """A pack that cannot be compiled or run is halved, until the case at fault is alone."""
    if not isinstance(outcome := judge_in_child(cases, engine), str):
        return outcome
    if len(cases) == 1:
        return [([outcome], False)]
    halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
    verdicts = [verdict for half in halves for verdict in verdicts_of(half, engine)]
    if not any(problems for problems, _ in verdicts):
        verdicts[0] = [f"only beside the next {len(cases) - 1} graphs: {outcome}"], False
    return verdicts


def save(case, problems, stem):
    stem.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(case.model, f"{stem}.onnx")
    for run, inputs in enumerate([*case.runs, *case.hostile_runs]):
        np.savez(f"{stem}.run{run}.npz", **inputs)
    Path(f"{stem}.txt").write_text("\n".join(problems) + "\n")


def main():
    parser = argparse.ArgumentParser("python -m random_graphs", description=__doc__)
    parser.add_argument("--graphs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first pack; each has the next")
    parser.add_argument("--pack", type=int, default=40, help="how many graphs share a compile")
    parser.add_argument("--failures", type=Path, default=Path("failures"))
    parser.add_argument("--stage", choices=["dlgraph", "dltensor"], help="interpret after this")
    parser.add_argument("--targets", nargs="+", help="they take turns; by default, this CPU's")
    parser.add_argument("--l2-bytes", type=int, help="compile as for a cache of this size")
    options = parser.parse_args()
    load_builtin_passes()
    importers()
    targets = options.targets or [*runnable_targets(), *runnable_targets()[-2:], "host"]
    seen, totals, seed = set(), Counter(), options.seed
    while totals["graphs"] < options.graphs:
        drawn = {hash(c.model.SerializeToString()): c for c in draw_cases(options.pack, seed)}
        cases = [case for key, case in drawn.items() if key not in seen]
        seen.update(drawn)
        target = targets[seed % len(targets)]
        engine = natively(target, l2_bytes=options.l2_bytes)
        engine = after_stage(options.stage, target) if options.stage else engine
        for number, (problems, has_peer) in enumerate(verdicts_of(cases, engine)):
            totals.update(graphs=1, onnxruntime=int(has_peer), failed=int(bool(problems)))
            if problems:
                save(cases[number], problems, options.failures / f"{seed}-{number}-{target}")
                print(f"FAILED {seed}-{number}-{target}: {problems[0].strip().splitlines()[-1]}")
        print(f"seed {seed} on {target}: so far {dict(totals)}", flush=True)
        seed += 1
    sys.exit(totals["failed"] > 0)


main()
