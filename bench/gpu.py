"""Checks the GPU back end on the benchmark's models: on the emulator, with ptxas, or on a device.

python bench/gpu.py emulate                  # against ONNX Runtime
python bench/gpu.py assemble                 # needs ptxas
python bench/gpu.py prepare saved --target cuda:sm_90
python bench/gpu.py device saved             # needs only the runtime, NumPy and click
"""

import ctypes
import re
import shutil
import statistics
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import dlcomp
from dlcomp.runtime.comparison import TOLERANCE, largest_error, relative_error
from dlcomp.runtime.inputs import Array

Arrays = dict[str, Array]

DEFAULT_MODELS = ("resnet50", "minilm")
names_argument = click.argument("names", nargs=-1)
_FLOAT16_TOLERANCE = 2**-9
_CUBLAS_TYPES = {"float32": 0, "float16": 2}
_CUBLAS_COMPUTE_32F, _CUBLAS_DEFAULT = 68, -1


@click.group(help=__doc__)
def main() -> None:
    pass


def _case(name: str) -> tuple[Path, Arrays, dict[str, tuple[int, ...]]]:
    from models import model_inputs, model_path

    inputs = model_inputs(name)
    return model_path(name), inputs, {x: y.shape for x, y in inputs.items()}


def _expected(path: Path, inputs: Arrays) -> Arrays:
    from engines import Setup, run_engine

    return run_engine("onnxruntime", Setup(path, inputs))


@main.command()
@names_argument
def emulate(names: tuple[str, ...]) -> None:
    print("| Model | Compile, s | Run, s | Error |\n|---|--:|--:|--:|")
    for name in names or DEFAULT_MODELS:
        (path, inputs, shapes), start = _case(name), time.monotonic()
        model = dlcomp.compile(path, shapes=shapes, target="gpu-emulator", cache=False)
        compiled, outputs = time.monotonic(), model.run(inputs)
        times = f"{compiled - start:.0f} | {time.monotonic() - compiled:.0f}"
        error = largest_error(outputs, _expected(path, inputs))
        print(f"| {name} | {times} | {error:.0e} |", flush=True)
        if error > TOLERANCE:
            raise click.ClickException(f"{name} differs from ONNX Runtime")


def resources(ptx: bytes, target: str) -> dict[str, tuple[int, int]]:
    """For each kernel: its registers, and the bytes that it spills."""
    from dlcomp.lowering.gpu.nvvm import toolkit_file

    if (ptxas := toolkit_file("bin/ptxas")) is None:
        raise click.ClickException("there is no ptxas; install dlcomp with its extra `cuda`")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "code.ptx").write_bytes(ptx)
        command = [str(ptxas), "-v", f"-arch={target.partition(':')[2]}", "code.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise click.ClickException(done.stderr)
    pattern = r"(?s)entry function '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers"
    return {x: (int(used), int(spilled)) for x, spilled, used in re.findall(pattern, done.stderr)}


@main.command()
@names_argument
def assemble(names: tuple[str, ...]) -> None:
    print("| Model | Target | Kernels | Most registers | Spilled bytes |\n|---|---|--:|--:|--:|")
    for name in names or DEFAULT_MODELS:
        path, _, shapes = _case(name)
        for target in ("cuda:sm_80", "cuda:sm_90"):
            code = dlcomp.compile(path, shapes=shapes, target=target)._container.programs[0].device
            assert code is not None
            registers, spills = zip(*resources(bytes(code.code), target).values())
            print(f"| {name} | {target} | {len(spills)} | {max(registers)} | {sum(spills)} |")


@main.command()
@click.argument("folder", type=click.Path(path_type=Path))
@names_argument
@click.option("--target", default="cuda:sm_80", show_default=True)
@click.option("--size", default=4096, show_default=True, help="Of the square matmuls.")
@click.option("--models/--no-models", default=True, help="Whether there is more than those.")
def prepare(folder: Path, names: tuple[str, ...], target: str, size: int, models: bool) -> None:
    """Saves models, with inputs and the outputs to expect."""
    import onnx

    def save(name: str, path: Path, inputs: Arrays, outputs: Arrays) -> None:
        shapes = {x: y.shape for x, y in inputs.items()}
        dlcomp.compile(path, shapes=shapes, target=target).save(folder / f"{name}.dlc")
        for role, arrays in (("inputs", inputs), ("outputs", outputs)):
            named: dict[str, Any] = dict(arrays)
            np.savez(folder / f"{name}.{role}.npz", **named)

    folder.mkdir(parents=True, exist_ok=True)
    for name in (names or DEFAULT_MODELS) if models else ():
        path, inputs, _ = _case(name)
        save(name, shutil.copyfile(path, folder / f"{name}.onnx"), inputs, _expected(path, inputs))
    for dtype in _CUBLAS_TYPES:
        a, b = np.random.default_rng(0).standard_normal((2, size, size)).astype(dtype)
        square = f"{dtype.removesuffix('32')}[{size}, {size}]"
        graph = f"g ({square} a, {square} b) => ({square} c) {{ c = MatMul(a, b) }}"
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]> {graph}')
        onnx.save(model, path := folder / f"matmul-{dtype}.onnx")
        product = (a.astype(np.float32) @ b.astype(np.float32)).astype(dtype)
        save(path.stem, path, {"a": a, "b": b}, {"c": product})


@main.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--runs", default=20, show_default=True)
def device(folder: Path, runs: int) -> None:
    """Checks and times what `prepare` has saved. Inputs and outputs are on the device."""
    print("| Model | Error | dlcomp, ms | ONNX Runtime, ms | cuBLAS, ms |\n|---|--:|--:|--:|--:|")
    wrong = []
    for path in sorted(folder.glob("*.dlc")):
        inputs, expected = (
            dict(np.load(path.with_suffix(f".{x}.npz"))) for x in ("inputs", "outputs")
        )
        try:
            model = dlcomp.load(path)
            there = {name: model.to_device(array) for name, array in inputs.items()}
            outputs = model.run(there)
        except dlcomp.DlcompError as error:
            raise click.ClickException(f"{path}: {error}") from None
        worst = max(relative_error(outputs[x].numpy(), y) for x, y in expected.items())
        is_narrow = any(x.dtype == np.float16 for x in expected.values())
        wrong += [path.stem] * (worst > (_FLOAT16_TOLERANCE if is_narrow else TOLERANCE))
        blas = (
            _cublas(there["a"], there["b"], outputs["c"])
            if path.stem.startswith("matmul")
            else None
        )
        contenders = (
            partial(model.run, there),
            _onnxruntime(path.with_suffix(".onnx"), inputs),
            blas,
        )
        times = [f"{_milliseconds(x, runs):.3f}" if x else "-" for x in contenders]
        print(f"| {path.stem} | {worst:.0e} | {' | '.join(times)} |", flush=True)
    if wrong:
        raise click.ClickException(f"wrong results: {', '.join(wrong)}")


def _milliseconds(run: Callable[[], object], runs: int) -> float:
    return 1e3 * statistics.median(timeit.repeat(run, number=1, repeat=runs + 1)[1:])


def _onnxruntime(path: Path, inputs: Arrays) -> Callable[[], object] | None:
    """Without TF32, which it would use for float32."""
    try:
        import onnxruntime
    except ImportError:
        return None
    if (provider := "CUDAExecutionProvider") not in onnxruntime.get_available_providers():
        return None
    session = onnxruntime.InferenceSession(path, providers=[(provider, {"use_tf32": 0})])
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(array, "cuda"))
    for output in session.get_outputs():
        binding.bind_output(output.name, "cuda")
    return (
        partial(session.run_with_iobinding, binding)
        if provider in session.get_providers()
        else None
    )


def _cublas(a: Any, b: Any, c: Any) -> Callable[[], object] | None:
    """It is column-major, and so is given the operands in the other order."""
    library, driver, handle = None, a._driver, ctypes.c_void_p()
    for version in (12, 13):
        with suppress(OSError):
            library = library or ctypes.CDLL(f"libcublas.so.{version}")
    if library is None or driver.is_emulated:
        return None
    size, kind = a.shape[0], _CUBLAS_TYPES[a.dtype.name]
    first, second, result = ((ctypes.c_void_p(x.address), kind, size) for x in (b, a, c))
    one, zero = (ctypes.byref(ctypes.c_float(x)) for x in (1, 0))
    with driver.current():
        if library.cublasCreate_v2(ctypes.byref(handle)):
            return None

    def run() -> None:
        with driver.current():
            operands = size, size, size, one, *first, *second, zero, *result
            if library.cublasGemmEx(handle, 0, 0, *operands, _CUBLAS_COMPUTE_32F, _CUBLAS_DEFAULT):
                raise click.ClickException("cuBLAS has failed")
            driver.call("cuStreamSynchronize", None)

    return run


if __name__ == "__main__":
    main()
