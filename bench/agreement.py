"""Checks real models against ONNX Runtime: one compile each, without shapes, at several sizes."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click
import numpy as np
import onnx

import dlcomp
import light
from dlcomp.cli.check.compare import Arrays
from dlcomp.runtime.comparison import TOLERANCE, largest_error
from dlcomp.runtime.inputs import format_shape
from engines import Runner
from feeds import continuation, image, phonemes, sentence, spectrogram
from models import MODELS, model_path
from suites import MOST_DISTANCE

Feeds = Callable[[np.random.Generator, Runner], Iterator[Arrays]]
"""May run the model, to feed it its own outputs."""


def batches(feed: Callable[[np.random.Generator, int], Arrays]) -> Feeds:
    return lambda random, run: (feed(random, batch) for batch in (1, 2, 3))


def sentences(random: np.random.Generator, run: Runner) -> Iterator[Arrays]:
    for batch in (1, 3):
        for length in (7, 77, 128):
            inputs = sentence(random, batch, length)
            inputs["attention_mask"][1:, length // 2 :] = 0
            inputs["token_type_ids"][:, length // 3 :] = 1
            yield inputs


def generation(random: np.random.Generator, run: Runner) -> Iterator[Arrays]:
    """Prefills of three lengths, and then steps on the cache that dlcomp itself has grown."""
    for length in (1, 77, 30):
        yield (inputs := continuation(random, new=length))
    for past in range(length, length + 3):
        cache = {name.replace("present", "past"): x for name, x in run(inputs).items()}
        fresh = continuation(random, new=1, past=past)
        yield (inputs := {name: cache.get(name, x) for name, x in fresh.items()})


def utterances(random: np.random.Generator, run: Runner) -> Iterator[Arrays]:
    return (phonemes(random, length) for length in (5, 33, 64))


FEEDS: dict[str, Feeds] = {
    "resnet50": batches(image),
    "mobilenetv2": batches(image),
    "vit": batches(image),
    "minilm": sentences,
    "bert": sentences,
    "distilgpt2": generation,
    "whisper": batches(spectrogram),
    "piper": utterances,
    "minilm-int8": sentences,
}


def onnxruntime_runner(path: Path) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs)))


def distance(actual: Arrays, expected: Arrays) -> float:
    """The root of the mean squared error: rounding to integers makes the largest one erratic."""
    errors = np.concatenate([(actual[name] - expected[name]).ravel() for name in expected])
    return float(np.sqrt(np.mean(errors**2)))


def agrees(
    name: str,
    path: Path,
    feeds: Feeds,
    tolerance: float = TOLERANCE,
    unquantized: str | None = None,
) -> bool:
    start = time.perf_counter()
    run = dlcomp.compile(path).run
    click.echo(f"{name}: compiled in {time.perf_counter() - start:.1f} s", err=True)
    peer = onnxruntime_runner(path)
    original = onnxruntime_runner(model_path(unquantized)) if unquantized else None
    verdicts = []
    for inputs in feeds(np.random.default_rng(0), run):
        if original is None:
            error = largest_error(run(inputs), peer(inputs))
            verdicts.append(error <= tolerance)
            figure = f"error {error:.1e}"
        else:
            exact = original(inputs)
            ratio = distance(run(inputs), exact) / distance(peer(inputs), exact)
            verdicts.append(ratio <= MOST_DISTANCE)
            figure = f"{ratio:.2f}x the peer's distance"
        shapes = " ".join(dict.fromkeys(format_shape(x.shape) for x in inputs.values()))
        click.echo(f"{name:28} {shapes:28} {figure}  {'ok' if verdicts[-1] else 'DIFFERS'}")
    return all(verdicts)


def light_agrees(name: str) -> bool:
    model = light.with_seeded_weights(light.GRAPHS[name])
    port = model.graph.input[0].name
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "model.onnx"))
        return agrees(name, path, lambda random, run: ({port: x} for x in image(random).values()))


def exported_agrees(folder: Path) -> bool:
    feeds = (dict(np.load(path)) for path in sorted(folder.glob("inputs-*.npz")))
    return agrees(folder.name, folder / "model.onnx", lambda random, run: feeds)


def named_agrees(name: str) -> bool:
    if name not in FEEDS:
        return light_agrees(name)
    model = next(x for x in MODELS.values() if x.file == name)
    return agrees(name, model_path(name), FEEDS[name], model.tolerance, model.original)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*FEEDS, *light.GRAPHS]))
@click.option(
    "--exported",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Check the models in this folder instead, which the scripts in bench/zoo have written.",
)
def main(names: tuple[str, ...], exported: Path | None) -> None:
    checks = {name: partial(named_agrees, name) for name in names or (*FEEDS, *light.GRAPHS)}
    if exported:
        folders = (path.parent for path in sorted(exported.glob("**/inputs-0.npz")))
        checks = {folder.name: partial(exported_agrees, folder) for folder in folders}
    failed = []
    for name, check in checks.items():
        try:
            is_right = check()
        except dlcomp.DlcompError as error:
            click.echo(f"{name:28} FAILED: {error}")
            is_right = False
        failed += [] if is_right else [name]
    if failed:
        raise click.ClickException(f"no agreement on {', '.join(failed)}")
    click.echo(f"all {len(checks)} models agree")


if __name__ == "__main__":
    main()
