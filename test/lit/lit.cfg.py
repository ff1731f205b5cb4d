"""Run with `lit -sv test/lit`, from the environment that dlcomp is installed in."""

import os
import sysconfig
from pathlib import Path

import lit.formats

config.name = "dlcomp"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(Path(__file__).parents[2] / "build" / "lit")
config.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
config.environment["DLCOMP_SUPEROPT_COUNTS_WORK"] = "1"  # Its seconds are then no real time.
# `%exits 2 command` succeeds if the command exits with exactly that status.
config.substitutions.append(("%exits", """sh -c '"$@"; test $? -eq "$0"'"""))
