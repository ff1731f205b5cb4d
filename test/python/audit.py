"""Runs models with `audit.c` between them and the runtime's allocator."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

import native
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.lowering.toolchain.tools import c_compiler, link_with_c

WRAPPED = ("workspace", "scratch", "alloc", "retain", "release", "output")
both_ways = pytest.mark.parametrize("dynamic", [False, True])


class Use(NamedTuple):
    """What one run has asked of the allocator."""

    allocations: int
    most_blocks: int
    workspace_bytes: int


@functools.cache
def _auditor():
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "audit.so"), Path(__file__).with_suffix(".c")
        subprocess.run([*c_compiler(), "-shared", "-fPIC", source, "-o", library], check=True)
        return ctypes.CDLL(library, ctypes.RTLD_GLOBAL)


def _counter(name):
    return ctypes.c_int64.in_dll(_auditor(), name).value


def load(module, start=None):
    _auditor()
    flags = [f"-Wl,--wrap=dlcomp_rt_{name}" for name in WRAPPED]
    with mock.patch("dlcomp.compiler.build.link", lambda *x, **_: link_with_c(*x, flags=flags)):
        return native.load(module, start)


def run(model, inputs, expected):
    """Requires the right results, untouched inputs, and no block leaked or used once released."""
    untouched = [x.tobytes() for x in inputs]
    _auditor().reset()
    native.assert_agree(native.run(model, inputs), expected, 1e-5)
    assert [x.tobytes() for x in inputs] == untouched
    assert (_counter("misuses"), _auditor().leaks()) == (0, 0)
    return Use(*map(_counter, Use._fields))


def check(function, *input_sets, dynamic=False):
    """As `native.check`. Gives the `Use` of each run."""
    module = native.trace(function, input_sets[0], dynamic)
    expected = [interpret(module, inputs) for inputs in input_sets]
    model = load(module)
    return [run(model, inputs, wanted) for inputs, wanted in zip(input_sets, expected)]
