"""The long run: `python -m random_layers 0 1000`, from test/python, tries those seeds."""

import argparse
import multiprocessing
import sys

from dlcomp.passes.infra.registry import load_builtin_passes
from random_layers.trial import Trial

PATIENCE_SECONDS = 120


def passes(trial):
    child = multiprocessing.get_context("fork").Process(target=trial.check)
    child.start()
    child.join(PATIENCE_SECONDS)
    child.kill()
    return child.exitcode == 0


def main():
    parser = argparse.ArgumentParser("python -m random_layers", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    options = parser.parse_args()
    load_builtin_passes()
    failed = 0
    for seed in range(options.first, options.first + options.count):
        if not passes(trial := Trial(seed)):
            print(f"FAILED {seed}: {trial}", flush=True)
            failed += 1
    print(f"{failed} of {options.count} failed")
    sys.exit(failed > 0)


main()
