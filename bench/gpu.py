"""Checks the GPU back end on the benchmark's models: on the emulator, with ptxas, or on a device.

python bench/gpu.py emulate                  # against ONNX Runtime
python bench/gpu.py assemble                 # needs ptxas
python bench/gpu.py prepare kit --target cuda:sm_90a
python kit/run.py                            # on a machine with a GPU; or --emulator
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

import dlcomp
import kit_preparation
from dlcomp.runtime.comparison import TOLERANCE, largest_error
from dlcomp.runtime.inputs import Array
from dlcomp.runtime.program import EMULATOR
from dlcomp.target.gpus import CUDA_TARGETS
from kit_cases import cases

Arrays = dict[str, Array]

DEFAULT_MODELS = ("resnet50", "minilm")
names_argument = click.argument("names", nargs=-1)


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


@main.command()
@names_argument
def assemble(names: tuple[str, ...]) -> None:
    print("| Model | Target | Kernels | Most registers | Spilled bytes |\n|---|---|--:|--:|--:|")
    for name in names or DEFAULT_MODELS:
        path, _, shapes = _case(name)
        for target in CUDA_TARGETS:
            code = dlcomp.compile(path, shapes=shapes, target=target)._container.programs[0].device
            assert code is not None
            registers, spills = zip(*kit_preparation.resources(bytes(code.code), target).values())
            print(f"| {name} | {target} | {len(spills)} | {max(registers)} | {sum(spills)} |")


@main.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(cases(True))))
@click.option("--target", type=click.Choice([*CUDA_TARGETS, EMULATOR]), default="cuda:sm_90a")
@click.option("--variants", default=4, type=click.IntRange(1, 9), help="Schedules for each kernel.")
def prepare(folder: Path, names: tuple[str, ...], target: str, variants: int) -> None:
    """Writes a kit, whose run.py needs neither the compiler nor a network."""
    if folder.exists() and any(folder.iterdir()) and not (folder / "kit_cases.py").exists():
        raise click.ClickException(f"{folder} holds other files than a kit's")
    emulated = target.replace("cuda", EMULATOR)
    kit_preparation.copy_runtime(folder)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for each, count in ({target: variants} | {emulated: min(variants, 2)}).items():
            kit_preparation.prepare(folder, each, [*(names or cases(True))], count, pool)


if __name__ == "__main__":
    main()
