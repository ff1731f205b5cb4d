"""Writes the folder that is taken to a machine with a GPU: compiled cases, and the runtime."""

import json
import lzma
import re
import shutil
import subprocess
import tempfile
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

import dlcomp
from dlcomp import DlcompError, ops
from dlcomp.compiler.build import generate_code
from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.dialects.attributes import SCHEDULE
from dlcomp.dialects.core import functions
from dlcomp.dialects.io.files import module_text, parse_module
from dlcomp.lowering.gpu.heuristics import plan_schedule
from dlcomp.lowering.gpu.nvvm import toolkit_file
from dlcomp.lowering.schedule.kernel import read_parts
from dlcomp.lowering.schedule.steps import fields_of, step_from, to_attribute
from dlcomp.runtime import _native
from dlcomp.runtime.container import write_container
from dlcomp.runtime.program import Program
from dlcomp.support.choices import Chooser
from dlcomp.target.cpu import find_target
from dlcomp.target.gpus import EMULATED_TARGETS
from kit_cases import Weights, cases

Winners = dict[str, dict[str, Any]]
"""As in a tuning log."""


def resources(ptx: bytes, target: str) -> dict[str, tuple[int, int]]:
    """For each kernel: its registers, and the bytes that it spills."""
    if (ptxas := toolkit_file("bin/ptxas")) is None:
        raise DlcompError("there is no ptxas", "install dlcomp with its extra `cuda`")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "code.ptx").write_bytes(ptx)
        command = [str(ptxas), "-v", f"-arch={target.partition(':')[2]}", "code.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise DlcompError(done.stderr)
    pattern = r"(?s)entry function '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers"
    return {x: (int(used), int(spilled)) for x, spilled, used in re.findall(pattern, done.stderr)}


def copy_runtime(kit: Path) -> None:
    package, skipped = Path(dlcomp.__file__).parent, shutil.ignore_patterns("__pycache__", "c")
    for folder in ("runtime", "support"):
        shutil.copytree(
            package / folder, kit / "dlcomp" / folder, ignore=skipped, dirs_exist_ok=True
        )
    for file in ("__init__.py", "errors.py", "version.py"):
        shutil.copy(package / file, kit / "dlcomp")
    for source, name in (("kit_run", "run"), ("kit_cases",) * 2, ("kit_device",) * 2):
        shutil.copy(Path(__file__).with_name(f"{source}.py"), kit / f"{name}.py")
    shutil.copy(_native.__file__, kit / "dlcomp/runtime")


def _alternatives(kernel: Any, target: str) -> list[dict[str, Any]]:
    """Each departs from the heuristic in one decision. The likeliest of each come first."""
    if not (parts := read_parts(kernel)):
        return []
    plan_schedule(parts, find_target(target), usual := Chooser({}))
    ranked = (
        [
            {x.name: y}
            for y in sorted(x.options, key=lambda n: (x.estimates[n], -n))
            if y != x.default
        ]
        for x in usual.decisions
    )
    found = []
    for choices in filter(None, (x for row in zip_longest(*ranked) for x in row)):
        schedule = plan_schedule(parts, find_target(target), Chooser(choices))
        found.append({"choices": choices, "steps": [[*map(fields_of, x)] for x in schedule]})
        if len(found) == 8:
            break
    return found


def _save(program: Program, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_container(whole := Path(folder, "model.dlc"), program)
        with whole.open("rb") as source, lzma.open(path, "wb", preset=0) as packed:
            shutil.copyfileobj(source, packed)


def prepare_case(name: str, target: str, variants: int, folder: Path) -> dict[str, Any]:
    """Saves it once for each variant of its schedules. The first is the default."""
    case = cases(target in EMULATED_TARGETS)[name]
    options = Options(target=target, blas=case.blas)
    weights = Weights(case.dtype, np.asarray)
    module = dlcomp.jit(lambda *x: case.function(ops, weights, *x)).lower(*case.inputs())
    head, tail = Pipeline.of(options).split("use-tuned-schedules")
    text, context = module_text(head.run(module)), module.context
    with context:
        kernels = functions.kernels(module.operation)
        others = {functions.name_of(x): _alternatives(x, target) for x in kernels}
    ranks = range(variants - 1 if case.is_tuned else 0)
    schedules: list[Winners] = [
        {},
        *({x: y[n] for x, y in others.items() if n < len(y)} for n in ranks),
    ]
    assembled = {}
    for number, winners in enumerate(schedules):
        with context:
            copy = parse_module(text, context)
            for kernel in functions.kernels(copy.operation):
                if winner := winners.get(functions.name_of(kernel)):
                    steps = [[*map(step_from, x)] for x in winner["steps"]]
                    kernel.attributes[SCHEDULE] = to_attribute(steps)
        program = generate_code(tail.run(copy), options).link()
        _save(replace(program, weights=[]) if number else program, folder / f"{name}.{number}.xz")
        if program.device and not number and target not in EMULATED_TARGETS:
            assembled = resources(bytes(program.device.code), target)
    listed = {x: {"registers": y, "spilled_bytes": z} for x, (y, z) in assembled.items()}
    return {"target": target, "schedules": schedules, "ptxas": listed}


def prepare(kit: Path, target: str, names: list[str], variants: int, pool: Any) -> None:
    shutil.rmtree(folder := kit / ("emulator" if target in EMULATED_TARGETS else "device"), True)
    folder.mkdir(parents=True)
    longest_first = {x: pool.submit(prepare_case, x, target, variants, folder) for x in names[::-1]}
    (folder / "cases.json").write_text(json.dumps({x: longest_first[x].result() for x in names}))
