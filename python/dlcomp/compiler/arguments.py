"""Checks what a user passed to `compile` or `lower`. Imports neither MLIR nor onnx."""

import os
import stat
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dlcomp.compiler.backends import backend_of, is_built_in, require_feature
from dlcomp.compiler.blas import find_blas
from dlcomp.compiler.options import PRECISIONS, Options
from dlcomp.compiler.plugins import find_plugin, load_plugin
from dlcomp.compiler.recompilation import MOST_VARIANTS
from dlcomp.compiler.tuning_log import with_tuning
from dlcomp.errors import DlcompError
from dlcomp.frontend import custom_operators
from dlcomp.runtime.arguments import check_choice, check_duration, integer_within
from dlcomp.runtime.container import check_name, is_container
from dlcomp.support.sources import PrintedModule, Source
from dlcomp.target.instruction_sets import is_gpu, resolved

MAX_SIZE = 2**63 - 1


def check_source(model: object) -> Source:
    if isinstance(model, str | os.PathLike):
        if is_container(path := readable_file(model, "model")):
            check_name(path)
            raise DlcompError(
                f"{path} is compiled already", "use dlcomp.load, or pass the ONNX file"
            )
        return path
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    # Whoever has a ModelProto has imported onnx.
    if (onnx := sys.modules.get("onnx")) and isinstance(model, onnx.ModelProto):
        try:
            return bytes(model.SerializeToString())
        except Exception as error:  # its type depends on the protobuf backend
            raise DlcompError(
                f"cannot serialize the model: {error}",
                "save a model of over 2 GB with save_as_external_data=True and pass its path",
            ) from None
    if (torch := sys.modules.get("torch")) and isinstance(model, torch.export.ExportedProgram):
        from dlcomp.frontend.torch.export import import_program

        return import_program(model)
    if hasattr(operation := getattr(model, "operation", None), "get_asm"):
        # It may be of another tool's copy of MLIR's bindings, and then has no store of weights.
        weights = getattr(model.context, "weights", {})  # type: ignore[attr-defined]
        text = operation.get_asm(enable_debug_info=True)  # type: ignore[union-attr]
        return PrintedModule(text, [weights[key] for key in weights])
    is_module = torch and isinstance(model, torch.nn.Module)
    raise DlcompError(
        f"the model must be a path, bytes or an onnx.ModelProto, not {type(model).__name__}",
        'pass torch.export.export(module, examples), or use torch.compile(backend="dlcomp")'
        if is_module
        else None,
    )


def check_options(
    shapes: object,
    target: object,
    plugins: object,
    winograd: bool,
    precision: str = "f32",
    blas: object = None,
    tuning: object = None,
    threads: int | None = None,
    superopt: object = 0,
    *,
    fast_math: bool = False,
) -> Options:
    if not isinstance(target, str):
        raise DlcompError(f'target must be a name such as "host", not {target!r}')
    check_choice("winograd", winograd, [True, False])
    check_choice("fast_math", fast_math, [True, False])
    check_choice("precision", precision, PRECISIONS)
    sizes, paths = _check_shapes(shapes), _check_plugins(plugins)
    library, shipped = find_blas(blas, is_gpu(target)), custom_operators.shipped()
    accelerator = None
    if paths and not is_built_in(target):  # Only the compiler's process knows the plugins' names.
        accelerator, target = target, "host"
        for package in filter(Path.is_dir, paths):
            load_plugin(package)  # The model will import its loader, which may be on no path.
    if library or superopt:
        require_feature(target, "blas" if library else "superopt")
    options = Options(sizes, resolved(target), paths, winograd, precision, library, shipped)
    options = replace(options, superopt=check_duration("superopt", superopt), fast_math=fast_math)
    return with_tuning(replace(options, accelerator=accelerator), tuning, threads)


def check_targets(target: object) -> list[str]:
    """One name, several with commas between them, or a list."""
    texts = [target] if isinstance(target, str) else target
    if not (isinstance(texts, list | tuple) and texts and all(isinstance(x, str) for x in texts)):
        raise DlcompError(f'target must be a name such as "host", or a list, not {target!r}')
    names = list(dict.fromkeys(name.strip() for text in texts for name in text.split(",")))
    if len(names) > 1 and any("multiversioning" not in backend_of(x).features for x in names):
        raise DlcompError(
            "a GPU must be the only target", "code for cuda:sm_80 runs on later ones too"
        )
    return names


def check_recompile(most: object, targets: Sequence[Options]) -> int:
    if (count := integer_within(most, 0, MOST_VARIANTS)) is None:
        raise DlcompError(f"recompile must be an integer from 0 to {MOST_VARIANTS}, not {most!r}")
    for options in targets if count else ():
        require_feature(options.target, "recompile")
    return count


def check_state(state: object) -> dict[str, str]:
    if state is None:
        return {}
    if not (
        isinstance(state, Mapping) and all(isinstance(x, str) for x in (*state, *state.values()))
    ):
        raise DlcompError(f"state must map names of inputs to names of outputs, not be {state!r}")
    if len({*state.values()}) < len(state):
        raise DlcompError(f"each input that is state needs an output of its own: {state!r}")
    return dict(sorted(state.items()))


def _check_shapes(shapes: object) -> dict[str, tuple[int, ...]]:
    if shapes is None:
        return {}
    if not isinstance(shapes, Mapping) or not all(isinstance(name, str) for name in shapes):
        raise DlcompError(
            f"shapes must map input names to shapes, not be {shapes!r}",
            'for example, shapes={"x": (1, 3, 224, 224)}',
        )
    return {name: _check_shape(name, shapes[name]) for name in sorted(shapes)}


def _check_shape(name: str, shape: object) -> tuple[int, ...]:
    items = shape.tolist() if hasattr(shape, "tolist") else shape
    if isinstance(items, list | tuple):
        sizes = [integer_within(item, 0, MAX_SIZE) for item in items]
        if None not in sizes:
            return tuple(size for size in sizes if size is not None)
    raise DlcompError(
        f"the shape of {name!r} must be a tuple of integers that are 0 or more, not {shape!r}",
        "to keep an input dynamic, leave it out of shapes",
    )


def _check_plugins(plugins: object) -> tuple[Path, ...]:
    if isinstance(plugins, Iterable) and not isinstance(plugins, str | bytes):
        paths = list(plugins)
        if all(isinstance(path, str | os.PathLike) for path in paths):
            return tuple(map(find_plugin, paths))
    raise DlcompError(f"plugins must be a list of Python files or packages, not {plugins!r}")


def readable_file(name: str | os.PathLike[str], role: str) -> Path:
    path = Path(os.fsdecode(name))
    try:
        if stat.S_ISREG(path.stat().st_mode):
            path.open("rb").close()
            return path
        cause = "it is a folder" if path.is_dir() else "it is not a regular file"
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", str(error))
    raise DlcompError(f"cannot read the {role} {str(path)!r}: {cause}")
