"""The kernel language. See docs/reference/scripts.md.

A script needs no import for its keywords. They are here for editors and type checkers.
"""

from dlcomp.errors import ScheduleError
from dlcomp.script.arguments import placeholder
from dlcomp.script.compiled import CompiledScript
from dlcomp.script.function import Script, parse, script
from dlcomp.script.intrinsics import Intrinsic, intrinsic
from dlcomp.script.schedule import Schedule
from dlcomp.script.semantics.arithmetic import ceil_div, popcount, power
from dlcomp.script.semantics.keywords import (
    CASTS,
    allocate,
    bind,
    ceil,
    compute,
    const_range,
    cos,
    einsum,
    erf,
    exp,
    exp2,
    floor,
    isnan,
    log,
    log1p,
    log2,
    max_num_threads,
    output_tensor,
    parallel,
    prod,
    reduce_axis,
    round,
    rsqrt,
    serial,
    sigmoid,
    sin,
    sqrt,
    tanh,
    unroll,
    vectorize,
)
from dlcomp.script.source import ScriptError

int8, int16, int32, int64 = (CASTS[f"int{bits}"] for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (CASTS[f"uint{bits}"] for bits in (8, 16, 32, 64))
float16, float32, float64 = (CASTS[f"float{bits}"] for bits in (16, 32, 64))
bfloat16 = CASTS["bfloat16"]

__all__ = [
    "CompiledScript",
    "Intrinsic",
    "Schedule",
    "ScheduleError",
    "Script",
    "ScriptError",
    "allocate",
    "bfloat16",
    "bind",
    "ceil",
    "ceil_div",
    "compute",
    "const_range",
    "cos",
    "einsum",
    "erf",
    "exp",
    "exp2",
    "float16",
    "float32",
    "float64",
    "floor",
    "int8",
    "int16",
    "int32",
    "int64",
    "intrinsic",
    "isnan",
    "log",
    "log1p",
    "log2",
    "max_num_threads",
    "output_tensor",
    "parallel",
    "parse",
    "placeholder",
    "popcount",
    "power",
    "prod",
    "reduce_axis",
    "round",
    "rsqrt",
    "script",
    "serial",
    "sigmoid",
    "sin",
    "sqrt",
    "tanh",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unroll",
    "vectorize",
]
