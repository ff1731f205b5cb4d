"""Runs onnx's node test cases, as they are and with every input size made dynamic.

Without a pattern it runs all of them as compiled code, and rewrites `passing.txt`.
"""

import argparse
import functools
import multiprocessing
import os
import re
import signal
import sys
import warnings
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import dlcomp

sys.path.insert(0, str(Path(__file__).parents[1]))
from interpreted import run_interpreted
from merged import merge

PASSING = Path(__file__).with_name("passing.txt")
DISPUTED = Path(__file__).with_name("disputed.txt")
SIZES = ("static", "dynamic")
PATIENCE_SECONDS = 600
OPTIONS = {"cache": False, "threads": 2}


@functools.cache
def all_cases():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return {case.name: case for case in load_model_tests(kind="node")}


def listed(path):
    """The first word of each line that is no comment."""
    return [line.split()[0] for line in path.read_text().splitlines() if line and line[0] != "#"]


def cases_by_operator():
    """The names of the cases of each domain and operator, with their expanded twins."""
    found = defaultdict(list)
    for name in sorted(all_cases()):
        nodes = all_cases()[name.partition("_expanded")[0]].model.graph.node
        found[nodes[-1].domain, nodes[-1].op_type].append(name)
    return dict(sorted(found.items()))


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


def data_sets(case):
    """Pairs of the inputs by name and the expected outputs."""
    names = [value.name for value in case.model.graph.input]
    for inputs, expected in case.data_sets:
        yield dict(zip(names, as_python(list(inputs)))), as_python(list(expected))


def model_of(name, sizes):
    model = all_cases()[name].model
    return with_dynamic_sizes(model) if sizes == "dynamic" else model


def check_case(name, sizes, interpret=False):
    """Raises unless the case gives its expected values."""
    case, model = all_cases()[name], model_of(name, sizes)
    if interpret:
        run = functools.partial(run_interpreted, model)
    else:
        run = dlcomp.backend.prepare(model, **OPTIONS).run
    for inputs, expected in data_sets(case):
        assert_matches(list(run(inputs)), expected, case.rtol, case.atol)


def mismatches_together(names, sizes, **options):
    """Compiles the cases as one model. Gives the error of each that has other values."""
    data = {name: next(data_sets(all_cases()[name])) for name in names}
    model, inputs = merge(
        {name: model_of(name, sizes) for name in names},
        {name: inputs for name, (inputs, _) in data.items()},
    )
    outputs, errors = iter(dlcomp.backend.run_model(model, inputs, **OPTIONS | options)), {}
    for name, (_, expected) in data.items():
        case = all_cases()[name]
        try:
            assert_matches([next(outputs) for _ in expected], expected, case.rtol, case.atol)
        except AssertionError as error:
            errors[name] = error
    return errors


def outcome(check):
    """One of "passed", "refused", "wrong" and "crashed", and a line that says why."""
    signal.alarm(PATIENCE_SECONDS)  # It ends this process, so a hang counts as a crash.
    try:
        check()
    except Exception as error:
        words = " ".join(str(error).split())
        if isinstance(error, AssertionError):
            return "wrong", words[:200]
        if isinstance(error, dlcomp.DlcompError) and not isinstance(error, dlcomp.CompilerFault):
            return "refused", words[:200]
        return "crashed", f"{type(error).__name__}: {words[-200:]}"
    finally:
        signal.alarm(0)
    return "passed", ""


def group_outcomes(group, interpret):
    """What fails in company is tried alone."""
    (names, sizes), errors = group, {}
    if len(names) > 1 and not interpret:
        kind, why = outcome(lambda: errors.update(mismatches_together(names, sizes)))
        suspects = errors if kind == "passed" else names
    else:
        kind, why, suspects = "passed", "", names
    alone = {n: outcome(functools.partial(check_case, n, sizes, interpret)) for n in suspects}
    for name, error in errors.items():
        if alone[name][0] == "passed":
            alone[name] = "wrong", "only with others: " + " ".join(str(error).split())[:200]
    if kind == "crashed" and all(own == "passed" for own, _ in alone.values()):
        alone[names[0]] = kind, f"only with the next ones: {why}"
    return [alone.get(name, ("passed", "")) for name in names]


def outcomes(groups, interpret, jobs):
    """In order. If a process dies, the first open group is repeated alone to find the culprit."""
    run, done = functools.partial(group_outcomes, interpret=interpret), 0
    is_alone = False
    while done < len(groups):
        chosen = groups[done : done + 1 if is_alone else None]
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
            try:
                for future in [pool.submit(run, group) for group in chosen]:
                    yield from future.result()
                    done += 1
                is_alone = False
            except BrokenProcessPool:
                if is_alone:
                    yield from [("crashed", "the process died")] * len(groups[done][0])
                    done += 1
                is_alone = not is_alone


def read_journal(path):
    """The trials that passed."""
    lines = path.read_text().splitlines() if path.exists() else []
    return {tuple(line.split()[1:3]) for line in lines if line.startswith("passed ")}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", help="a regular expression to find in the names")
    parser.add_argument("--sizes", choices=SIZES, help="only these; the default is both")
    parser.add_argument("--interpret", action="store_true", help="use the interpreter")
    parser.add_argument("--target", help="such as gpu-emulator; the default is this CPU")
    parser.add_argument("--jobs", "-j", type=int, default=1)
    parser.add_argument(
        "--together", type=int, default=1, help="compile so many cases as one model, to save time"
    )
    parser.add_argument(
        "--journal",
        type=Path,
        default=Path(os.devnull),
        help="append each outcome to this file, and skip what has passed according to it",
    )
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    OPTIONS["target"] = arguments.target or "host"
    names = sorted(name for name in all_cases() if re.search(arguments.pattern or "", name))
    modes = [arguments.sizes] if arguments.sizes else SIZES
    disputed = set(listed(DISPUTED))
    kinds = dict.fromkeys(read_journal(arguments.journal), "passed")
    left = {sizes: [name for name in names if (name, sizes) not in kinds] for sizes in modes}
    trials = [(name, sizes) for sizes in modes for name in left[sizes]]
    groups = [
        (left[sizes][start : start + arguments.together], sizes)
        for sizes in modes
        for start in range(0, len(left[sizes]), arguments.together)
    ]
    results = outcomes(groups, arguments.interpret, arguments.jobs)
    with arguments.journal.open("a", buffering=1) as journal:
        for (name, sizes), (kind, detail) in zip(trials, results, strict=True):
            # A disputed case that passes does so by chance.
            is_disputed = name in disputed and kind in ("passed", "wrong")
            kinds[name, sizes] = "disputed" if is_disputed else kind
            line = f"{kinds[name, sizes]} {name} {sizes} {detail}"
            print(line, file=journal)
            if kind != "passed":
                print(line, flush=True)

    for sizes in modes:
        counts = Counter(kinds[name, sizes] for name in names)
        tally = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
        print(f"{sizes} sizes: {tally} of {len(names)}")
    if not (arguments.pattern or arguments.sizes or arguments.interpret or arguments.target):
        passed = [name for name in names if all(kinds[name, s] == "passed" for s in SIZES)]
        PASSING.write_text("".join(f"{name}\n" for name in passed))
    return int(not {"wrong", "crashed"}.isdisjoint(kinds.values()))


if __name__ == "__main__":
    sys.exit(main())
