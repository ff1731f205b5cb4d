"""Runs onnx's node test cases, as they are and with every input size made dynamic.

Without a pattern it runs all of them as compiled code, and rewrites `passing.txt`.
"""

import argparse
import functools
import multiprocessing
import re
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import dlcomp

sys.path.insert(0, str(Path(__file__).parents[1]))
from interpreted import run_interpreted

PASSING = Path(__file__).with_name("passing.txt")
DISPUTED = Path(__file__).with_name("disputed.txt")


@functools.cache
def all_cases():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return {case.name: case for case in load_model_tests(kind="node")}


def listed(path):
    """The first word of each line that is no comment."""
    return [line.split()[0] for line in path.read_text().splitlines() if line and line[0] != "#"]


def with_dynamic_sizes(model):
    """Each axis of each input gets a size of its own, so none is known to equal another."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for value in model.graph.input:
        for size in value.type.tensor_type.shape.dim:
            size.Clear()
    return model


def as_python(value):
    if isinstance(value, list):
        return [as_python(item) for item in value]
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def assert_matches(actual, expected, rtol, atol):
    if expected is None:
        assert actual is None, "expected an empty optional"
    elif isinstance(expected, list):
        assert isinstance(actual, list | tuple), "expected a sequence"
        assert len(actual) == len(expected), f"{len(actual)} values, not {len(expected)}"
        for pair in zip(actual, expected):
            assert_matches(*pair, rtol, atol)
    else:
        found, wanted = ((x.dtype, x.shape) for x in (actual, expected))
        assert found == wanted, f"{found}, not {wanted}"
        if "float" not in expected.dtype.name:
            np.testing.assert_array_equal(actual, expected)
        else:
            # onnx's own runner allows bfloat16 two units in the last place.
            rtol = max(rtol, 2**-6) if expected.dtype.name == "bfloat16" else rtol
            with np.errstate(invalid="ignore"):
                wide = actual.astype(np.float64), expected.astype(np.float64)
            np.testing.assert_allclose(*wide, rtol=rtol, atol=atol)


def check_case(name, *, dynamic=False, interpret=False):
    """Raises unless the case gives its expected values."""
    case = all_cases()[name]
    model = with_dynamic_sizes(case.model) if dynamic else case.model
    if interpret:
        run = functools.partial(run_interpreted, model)
    else:
        run = dlcomp.backend.prepare(model, cache=False, threads=1).run
    for inputs, expected in case.data_sets:
        named = dict(zip((value.name for value in model.graph.input), as_python(list(inputs))))
        assert_matches(list(run(named)), as_python(list(expected)), case.rtol, case.atol)


def outcome(name, modes, interpret):
    """ "passed", "refused", "wrong" or "crashed", and a line that says why."""
    for dynamic in modes:
        try:
            check_case(name, dynamic=dynamic, interpret=interpret)
        except Exception as error:
            kind = "wrong" if isinstance(error, AssertionError) else "crashed"
            if isinstance(error, dlcomp.DlcompError) and type(error) is not dlcomp.CompilerFault:
                kind = "refused"
            words = " ".join(str(error).split())
            detail = f"{type(error).__name__}: {words[-200:]}" if kind == "crashed" else words[:200]
            return kind, "[dynamic] " * dynamic + detail
    return "passed", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", help="a regular expression to find in the names")
    parser.add_argument("--sizes", choices=["static", "dynamic", "both"], default="both")
    parser.add_argument("--interpret", action="store_true", help="use the interpreter")
    parser.add_argument("--jobs", "-j", type=int, default=1)
    arguments = parser.parse_args()

    names = sorted(name for name in all_cases() if re.search(arguments.pattern or "", name))
    modes = {"static": [False], "dynamic": [True], "both": [False, True]}[arguments.sizes]
    run = functools.partial(outcome, modes=modes, interpret=arguments.interpret)
    disputed, kinds = set(listed(DISPUTED)), {}
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("fork")) as pool:
        for name, (kind, detail) in zip(names, pool.map(run, names)):
            kinds[name] = "disputed" if kind == "wrong" and name in disputed else kind
            if kind != "passed":
                print(f"{kinds[name]} {name}: {detail}", flush=True)
    counts = Counter(kinds.values())
    print(", ".join(f"{count} {kind}" for kind, count in counts.most_common()), "of", len(names))
    if (arguments.pattern, arguments.sizes, arguments.interpret) == (None, "both", False):
        PASSING.write_text("".join(f"{name}\n" for name in names if kinds[name] == "passed"))
    return int(counts["wrong"] + counts["crashed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
