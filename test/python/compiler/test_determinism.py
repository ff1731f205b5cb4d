"""Equal models give equal IR, whatever the hash seed and the addresses of objects."""

import os
import subprocess
import sys

import onnx

from random_graphs.generate import draw_cases
from random_graphs.judge import side_by_side

PRINT_IR = """
import sys
from pathlib import Path
ballast = [object() for _ in range(int(sys.argv[2]))]
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.compiler.options import Options
from dlcomp.dialects.io.files import module_text
print(module_text(Pipeline.of(Options()).lower(Path(sys.argv[1]))))
"""


def test_fresh_processes_print_the_same_ir(tmp_path):
    onnx.save(side_by_side(draw_cases(8, 3)).model, path := tmp_path / "model.onnx")
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", PRINT_IR, path, seed], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in ("1", "77777")
    )
    assert b"llvm.func" in first and first.splitlines() == second.splitlines()
