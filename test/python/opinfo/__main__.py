"""Compiles PyTorch's samples of each operator: `python -m opinfo`, from test/python.

Exits with 1 if a result is wrong or a compile fails.
"""

import argparse
import logging
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch

from opinfo.judge import FURTHER_MODES, MODES, OPERATORS, judge, modes_of
from opinfo.table import page, summary


def judged(options, case):
    outcome = judge(*case, options.samples, options.seed, options.dynamic)
    if outcome.verdict in ("wrong", "failing"):
        print(
            f"{outcome.operator}, {outcome.mode}: {outcome.verdict}: {outcome.detail}", flush=True
        )
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", help="by OpInfo's names; by default, all")
    parser.add_argument("--samples", type=int, default=4, help="of each operator, in each mode")
    parser.add_argument("--modes", nargs="+", choices=[*MODES, *FURTHER_MODES], default=[*MODES])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dynamic", action="store_true", help="make all sizes symbolic")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--table", type=Path, help="where to write the page of operators")
    options = parser.parse_args()
    if unknown := [name for name in options.operators if name not in OPERATORS]:
        parser.error(f"OpInfo has no operator {unknown[0]!r}")

    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    names = options.operators or OPERATORS
    cases = [(name, mode) for name in names for mode in modes_of(name, options.modes)]
    pool = ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork"))
    with tempfile.TemporaryDirectory() as os.environ["DLCOMP_CACHE_DIR"], pool:
        outcomes = [*pool.map(partial(judged, options), cases)]
    print(summary(outcomes))
    if options.table:
        options.table.write_text(page(outcomes, options.samples), encoding="utf-8")
    return any(outcome.verdict in ("wrong", "failing") for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
