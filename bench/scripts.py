"""Times kernel scripts: a scheduled matmul against ONNX Runtime, and `.auto()` against gcc.

python bench/scripts.py            # all
python bench/scripts.py matmul syrk --show
"""

import ctypes
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import click
import numpy as np
import onnx

from comparison import take_turn
from dlcomp.dialects.core.dtypes import Array
from dlcomp.runtime.comparison import relative_error
from dlcomp.script import Schedule, output_tensor, script
from dlcomp.target.cpu import find_target
from engines import Setup, load_onnxruntime
from polybench import KERNELS

SIZE = 1024


@script
def matmul(a: Array, b: Array) -> Array:
    c = output_tensor((len(a), b.shape[1]), a.dtype)
    for i in range(len(a)):
        for j in range(b.shape[1]):
            for k in range(len(b)):
                c[i, j] += a[i, k] * b[k, j]
    return c


def matmul_schedule(a: Array, b: Array) -> Schedule:
    target = find_target("host")
    rows, columns = (target.registers - 4) // 2, 2 * target.lanes(a.dtype)
    s = matmul.schedule(a, b).split("k", 256, "step")
    s = s.split("i", 8 * rows, "block").split("block", rows, "row")
    s = s.split("j", columns, "column")
    s = s.reorder("k", "i", "j", "block", "step", "row", "column")
    s = s.unroll("row").vectorize("column")
    s = s.cache_read("b", "k").cache_read("a", "i")
    return s.parallel("i").parallel("b_cache_0").parallel("c_0")


def in_turns(contenders: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """For each, the geometric mean over the rounds of its median milliseconds."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for own, contender in zip(times, contenders, strict=True):
            own.append(take_turn(contender, 0.15))
    return [statistics.geometric_mean(x) for x in times]


def compare_matmul(folder: Path, threads: int, rounds: int, show: bool) -> None:
    a, b = np.random.default_rng(0).normal(size=(2, SIZE, SIZE)).astype(np.float32)
    square = f"float[{SIZE}, {SIZE}]"
    graph = f"product ({square} a, {square} b) => ({square} c) {{ c = MatMul(a, b) }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]> {graph}')
    onnx.save(model, path := folder / "matmul.onnx")
    peer, schedule = (
        load_onnxruntime(Setup(path, feed := {"a": a, "b": b}, threads)),
        matmul_schedule(a, b),
    )
    native = schedule.compile(threads=threads)
    print(f"{schedule}\n" * show, end="")
    error = relative_error(native(a, b), peer(feed)["c"])
    ours, peers = in_turns([lambda: native(a, b), lambda: peer(feed)], 4 * rounds)
    _row(f"matmul, {threads} thr.", ours, peers, error)


def compare_kernel(name: str, folder: Path, rounds: int, show: bool) -> float:
    kernel, random = KERNELS[name], np.random.default_rng(0)
    (source := folder / f"{name}.c").write_text(kernel.in_c("kernel"))
    flags = ["-O3", "-march=native", "-shared", "-fPIC"]
    subprocess.run(["gcc", *flags, "-o", source.with_suffix(".so"), source], check=True)
    function = ctypes.CDLL(str(source.with_suffix(".so"))).kernel
    ours = [random.uniform(size=shape) for shape in kernel.shapes.values()]
    theirs = [x.copy() for x in ours]
    pointers = [ctypes.c_void_p(x.ctypes.data) for x in theirs]
    schedule = kernel.script.schedule(*ours).auto()
    native = schedule.compile(threads=1)
    print(f"{schedule}\n" * show, end="")
    native(*ours)
    function(*pointers)
    error = relative_error(ours[0], theirs[0])
    mine, gccs = in_turns([lambda: native(*ours), lambda: function(*pointers)], rounds)
    _row(name, mine, gccs, error)
    return gccs / mine


def _row(name: str, ours: float, peers: float, error: float) -> None:
    print(f"| {name} | {ours:.1f} | {peers:.1f} | {peers / ours:.2f}× | {error:.0e} |", flush=True)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(["matmul", *KERNELS]))
@click.option("--rounds", default=4, show_default=True)
@click.option("--show", is_flag=True, help="Print each schedule.")
def main(names: tuple[str, ...], rounds: int, show: bool) -> None:
    names = names or ("matmul", *KERNELS)
    print("| Kernel | dlcomp, ms | Peer, ms | Speed | Error |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for threads in (1, 2) if "matmul" in names else ():
            compare_matmul(Path(folder), threads, rounds, show)
        ratios = [compare_kernel(x, Path(folder), rounds, show) for x in names if x in KERNELS]
    if ratios:
        print(f"| geometric mean against gcc | | | {statistics.geometric_mean(ratios):.2f}× | |")


if __name__ == "__main__":
    main()
