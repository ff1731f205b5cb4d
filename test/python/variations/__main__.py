"""Run from test/python: python -m variations [PATTERN] [--seeds FIRST STOP] [--interpret]"""

import argparse
import re
import sys

from variations.draw import RECIPES
from variations.judge import Variation, compiled_objections, interpreted_objections

_NODES_PER_COMPILE = 8


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default=".*", help="for the operators' whole names")
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 10), metavar=("FIRST", "STOP"))
    parser.add_argument("--interpret", action="store_true", help="use the interpreter")
    arguments = parser.parse_args()
    operators = [name for name in sorted(RECIPES) if re.fullmatch(arguments.pattern, name)]
    trials = [(name, seed) for seed in range(*arguments.seeds) for name in operators]
    judge, count = interpreted_objections if arguments.interpret else compiled_objections, 0
    for start in range(0, len(trials), _NODES_PER_COMPILE):
        chosen = trials[start : start + _NODES_PER_COMPILE]
        for objection in judge([Variation.draw(*trial) for trial in chosen]):
            print(objection, flush=True)
            count += 1
    print(f"{count} objections to {len(trials)} nodes of {len(operators)} operators")
    return int(count > 0)


sys.exit(main())
