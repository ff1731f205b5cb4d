"""The `dlcomp-opt` command: `mlir-opt`, with dlcomp's dialects and passes."""

import sys

from dlcomp.cli.opt.arguments import parse_arguments
from dlcomp.cli.opt.supervisor import Announce, supervised


def main() -> None:
    arguments = parse_arguments(sys.argv[1:])

    def work(announce: Announce) -> int:
        from dlcomp.cli.opt.tool import run  # MLIR is loaded by the child alone.

        return run(arguments, announce)

    sys.exit(supervised(work))
