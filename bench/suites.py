"""The benchmark's tables. Each suite gives rows, and whether their outputs are right."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from comparison import Comparison, compare
from dlcomp.cli.check.compare import Arrays
from dlcomp.dialects.core.dtypes import BFLOAT16
from dlcomp.explain.roofline import peak_gflops
from dlcomp.target.cpu import find_target
from engines import Setup, run_engine, seconds_to_first_result
from feeds import image, sentence
from models import MODELS, SHIPPED, STANDARD, model_inputs, model_path
from processes import in_new_process
from work import model_gflop

Row = dict[str, str | int | float | bool]
PEERS = ("onnxruntime", "openvino")
MOST_DISTANCE = 1.1
"""From the float32 result, for narrow types, as a multiple of the peer's."""
FLOAT32 = {name for name, model in STANDARD.items() if model.original is None}

OTHER_SIZES: dict[str, dict[str, Callable[[np.random.Generator], Arrays]]] = {
    "resnet50": {"batch 8": partial(image, batch=8)},
    "mobilenetv2": {"batch 8": partial(image, batch=8)},
    **{
        name: {f"{length} tokens": partial(sentence, length=length) for length in (7, 77, 384)}
        | {"batch 8": partial(sentence, batch=8)}
        for name in ("minilm", "bert")
    },
}


@dataclass(frozen=True)
class Settings:
    models: list[str]
    threads: list[int]
    rounds: int
    seconds: float

    def setups(self, among: Container[str] = FLOAT32) -> Iterator[tuple[str, Setup]]:
        for name in self.models:
            if name in among:
                for threads in self.threads:
                    yield name, Setup(model_path(name), model_inputs(name), threads)

    def compare(self, setup: Setup, *engines: str) -> Comparison:
        return compare(engines, setup, self.rounds, self.seconds)


def float32(settings: Settings) -> Iterator[Row]:
    for name, setup in settings.setups():
        peak_before = peak_gflops(setup.threads)
        result = settings.compare(setup, "dlcomp", *PEERS)
        peak = max(peak_before, peak_gflops(setup.threads))
        ours, *theirs = result.milliseconds.values()
        at_peak = 1e3 * in_new_process(model_gflop, setup) / peak
        error = result.error("dlcomp", "onnxruntime")
        yield {
            "model": name,
            "threads": setup.threads,
            **{f"{engine} ms": time for engine, time in result.milliseconds.items()},
            "× onnxruntime": theirs[0] / ours,
            "× faster peer": min(theirs) / ours,
            "share of peak": at_peak / ours,
            "peer's share": at_peak / min(theirs),
            "error": error,
            "right": error <= MODELS[name].tolerance,
        }


def dynamic(settings: Settings) -> Iterator[Row]:
    for name, usual in settings.setups(FLOAT32 | SHIPPED.keys()):
        for size, feed in {"as above": MODELS[name].feed, **OTHER_SIZES.get(name, {})}.items():
            setup = replace(usual, inputs=feed(np.random.default_rng(0)))
            result = settings.compare(setup, "dlcomp-dynamic", "dlcomp")
            free, fixed = result.milliseconds.values()
            yield {
                "model": name,
                "size": size,
                "threads": setup.threads,
                "fixed ms": fixed,
                "dynamic ms": free,
                "× fixed": fixed / free,
                "right": _accuracy(name, setup, result, "dlcomp")["right"],
            }


def _accuracy(name: str, setup: Setup, result: Comparison, peer: str) -> Row:
    """Of the first engine."""
    model, (engine, *_) = MODELS[name], result.outputs
    if model.is_chaotic:
        own, other = ([x.shape for x in result.outputs[key].values()] for key in (engine, peer))
        return {"error": "", "allowed error": "", "right": own == other}
    error, allowed = result.error(engine, peer), model.tolerance
    if model.original:
        original = replace(setup, path=model_path(model.original))
        exact = in_new_process(run_engine, "onnxruntime", original)
        error, allowed = (
            result.distance(engine, exact),
            MOST_DISTANCE * result.distance(peer, exact),
        )
    return {"error": error, "allowed error": allowed, "right": error <= allowed}


def shipped(settings: Settings) -> Iterator[Row]:
    for name, setup in settings.setups(SHIPPED):
        setup = replace(setup, tells_shapes=False)
        result = settings.compare(setup, "dlcomp", *PEERS)
        ours, *theirs = result.milliseconds.values()
        yield {
            "model": name,
            "threads": setup.threads,
            **{f"{engine} ms": time for engine, time in result.milliseconds.items()},
            "× faster peer": min(theirs) / ours,
            **_accuracy(name, setup, result, "onnxruntime"),
        }


def start(settings: Settings) -> Iterator[Row]:
    """From the file to the first result, with an empty cache."""
    rows: list[Row] = []
    for name, fixed in replace(settings, threads=settings.threads[-1:]).setups(SHIPPED):
        as_shipped = replace(fixed, tells_shapes=False)
        cases = {
            "dlcomp s": ("dlcomp", as_shipped),
            "with shapes s": ("dlcomp", fixed),
            "openvino s": ("openvino", as_shipped),
        }
        times = {key: in_new_process(seconds_to_first_result, *x) for key, x in cases.items()}
        rows.append({"model": name, **times})
    if rows:
        rows.append({"model": "sum"} | {key: sum(float(x[key]) for x in rows) for key in cases})
    for row in rows:
        ours, with_shapes, theirs = (float(row[key]) for key in cases)
        yield row | {"over with shapes": ours / with_shapes, "over openvino": ours / theirs}


def _narrow(settings: Settings, name: str, setup: Setup, peer: str, original: Setup) -> Row:
    exact = in_new_process(run_engine, "onnxruntime", original)
    result = settings.compare(setup, "dlcomp", peer)
    ours, theirs = result.milliseconds.values()
    own, other = (result.distance(engine, exact) for engine in ("dlcomp", peer))
    return {
        "model": name,
        "threads": setup.threads,
        "dlcomp ms": ours,
        f"{peer} ms": theirs,
        f"× {peer}": theirs / ours,
        "distance": own,
        "peer's distance": other,
        "right": own <= MOST_DISTANCE * other,
    }


def int8(settings: Settings) -> Iterator[Row]:
    for name, setup in settings.setups(STANDARD.keys() - FLOAT32):
        original = replace(setup, path=model_path(str(MODELS[name].original)))
        yield _narrow(settings, name, setup, "onnxruntime", original)


def bf16(settings: Settings) -> Iterator[Row]:
    """Empty on a CPU without bfloat16 dot products."""
    for name, setup in settings.setups() if find_target("host").microkernel_for(BFLOAT16) else ():
        yield _narrow(settings, name, replace(setup, precision="bf16"), "openvino", setup)


SUITES = {suite.__name__: suite for suite in (float32, shipped, start, dynamic, int8, bf16)}
