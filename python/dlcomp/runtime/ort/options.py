"""What programs written for ONNX Runtime set and ask before they make a session."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from dlcomp.runtime.arguments import integer_within
from dlcomp.runtime.inputs import Array
from dlcomp.runtime.ort.errors import Fail, InvalidArgument
from dlcomp.runtime.ort.overrides import Overrides
from dlcomp.runtime.ort.values import OrtValue

PROVIDER = "CPUExecutionProvider"


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU = CPU_OUTPUT = -1
    DEFAULT = 0


@dataclass(slots=True, eq=False)
class SessionOptions:
    """Of the fields, only the first two have an effect. Programs may set the others."""

    intra_op_num_threads: int = 0
    """The most threads for one call; 0 or less for the CPUs that the process may use."""
    optimized_model_filepath: str = ""
    """Gets an ONNX model that means the same."""
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, Array] = field(default_factory=dict, init=False, repr=False)
    _sizes: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _denoted_sizes: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """A session copies it when it is made."""
        if name in self._initializers or not isinstance(value, OrtValue):
            raise InvalidArgument(
                f"the initializer {name!r} must be an OrtValue, and be added once"
            )
        self._initializers[name] = value.numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes[name] = _size(name, size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._denoted_sizes[denotation] = _size(denotation, size)

    def has_providers(self) -> bool:
        return False

    def set_load_cancellation_flag(self, cancel: bool) -> None:
        """Has no effect: Ctrl-C stops a compile."""

    def register_custom_ops_library(self, path: str) -> NoReturn:
        hint = "give dlcomp the operators as a plugin or as scripts"
        raise Fail(f"cannot load {path}: it is written for ONNX Runtime's native interface", hint)

    def add_external_initializers_from_files_in_memory(self, *_: Any) -> NoReturn:
        raise Fail("external data must be files beside the model, or be added as initializers")

    def add_provider(self, *_: Any) -> NoReturn:
        raise Fail(f"dlcomp has only the {PROVIDER}, which needs no choosing")

    add_provider_for_devices = set_provider_selection_policy = add_provider

    def _overrides(self) -> Overrides:
        initializers = {name: np.array(x) for name, x in self._initializers.items()}
        return Overrides(initializers, dict(self._sizes), dict(self._denoted_sizes))


@dataclass(slots=True, eq=False)
class RunOptions:
    terminate: bool = False
    """Set it, from any thread, to stop the runs that were given these options."""
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: Any) -> NoReturn:
        raise Fail("LoRA adapters are not supported", "pass their weights as inputs")


def _entry(entries: Mapping[str, str], key: str) -> str:
    if key not in entries:
        raise InvalidArgument(f"the options have no entry {key!r}")
    return entries[key]


def _size(name: str, size: int) -> int:
    if not name or (checked := integer_within(size, 0, 2**63 - 1)) is None:
        raise InvalidArgument(f"cannot give the axes that are called {name!r} the size {size!r}")
    return checked


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: dlcomp keeps no log."""
