"""The names that `import onnxruntime` gives once it is replaced."""

from typing import Any, NoReturn

from dlcomp.errors import DlcompError
from dlcomp.runtime.ort import errors, options
from dlcomp.runtime.ort.binding import IOBinding
from dlcomp.runtime.ort.session import InferenceSession, ModelMetadata, NodeArg
from dlcomp.runtime.ort.values import OrtDevice, OrtValue, copy_tensors
from dlcomp.version import __version__

VERSION = "1.32.0"
"""That of the interface which this one was checked against."""
_WITHOUT_EFFECT = """create_and_register_allocator create_and_register_allocator_v2
    disable_telemetry_events enable_telemetry_events preload_dlls print_debug_info
    set_default_logger_callback set_default_logger_verbosity
    set_global_thread_pool_sizes OrtArenaCfg OrtMemoryInfo"""
_REFUSED = """AdapterFormat LoraAdapter ModelCompiler OrtCompileApiFlags OrtEpDevice
    OrtExecutionProviderDevicePolicy OrtSparseFormat SparseTensor get_ep_devices
    register_execution_provider_library set_seed unregister_execution_provider_library"""


class Refused(type):
    """Stands for a name that programs import but may never use. Its members are like it."""

    def __getattr__(cls, name: str) -> "Refused":
        if name.startswith("_"):
            raise AttributeError(name)
        return refused(f"{cls.__name__}.{name}")

    def __call__(cls, *_: Any, **__: Any) -> NoReturn:
        hint = "run that part with ONNX Runtime itself, in another process"
        raise DlcompError(
            f"dlcomp stands in for ONNX Runtime here, and has no {cls.__name__}", hint
        )


def refused(name: str) -> Refused:
    return Refused(name, (), {})


def _without_effect(*_: object, **__: object) -> None:
    """It cannot change a result."""


_OWN: list[Any] = [
    InferenceSession,
    IOBinding,
    ModelMetadata,
    NodeArg,
    OrtDevice,
    OrtValue,
    copy_tensors,
    options.ExecutionMode,
    options.ExecutionOrder,
    options.GraphOptimizationLevel,
    options.OrtAllocatorType,
    options.OrtMemType,
    options.RunOptions,
    options.SessionOptions,
    options.get_available_providers,
    options.get_device,
    options.set_default_logger_severity,
    errors.Fail,
    errors.InvalidArgument,
    errors.InvalidProtobuf,
    errors.NoSuchFile,
    errors.RuntimeException,
]
NAMES: dict[str, Any] = {
    **{x.__name__: x for x in _OWN},
    **dict.fromkeys(_WITHOUT_EFFECT.split(), _without_effect),
    **{name: refused(name) for name in _REFUSED.split()},
    **{name: type(name, (DlcompError,), {}) for name in errors.NEVER_RAISED},
    "SessionIOBinding": IOBinding,
    "get_all_providers": options.get_available_providers,
    "get_build_info": lambda: f"dlcomp {__version__}",
    "get_version_string": lambda: VERSION,
    "has_collective_ops": lambda: False,
}
