"""Times transforms beside JAX, and scripts under `jit` and with the automatic schedule.

pip install jax
python bench/functions.py
"""

import re
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import click
import numpy as np

import dlcomp
from comparison import Run, compare_runs
from dlcomp import ops
from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from flash_attention import flash_attention, scheduled_by_hand

WORDS, WIDTH, HEADS, TOKENS, LAYERS, RATE = 512, 128, 4, 128, 4, 0.1


def library(engine: str) -> Any:
    """The names that both have."""
    if engine == "dlcomp":
        return SimpleNamespace(np=ops, nn=ops, random=ops.random, map=ops.tree_map, top=dlcomp)
    import jax

    return SimpleNamespace(np=jax.numpy, nn=jax.nn, random=jax.random, map=jax.tree.map, top=jax)


def normal(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, np.float32) / shape[0] ** 0.5


def per_example_gradients(engine: str) -> Run:
    f = library(engine)

    def loss(weights: Any, x: Any, label: Any) -> Any:
        for w in weights[:-1]:
            x = f.np.tanh(x @ w)
        return -f.nn.log_softmax(x @ weights[-1])[label]

    weights = [normal(256, 256), normal(256, 128), normal(128, 10)]
    given = f.map(_resident(engine), (weights, normal(64, 256), np.arange(64) % 10))
    gradients = f.top.jit(f.top.vmap(f.top.grad(loss), in_axes=(None, 0, 0)))
    return lambda: {str(n): np.asarray(x) for n, x in enumerate(gradients(*given))}


def gpt_step(engine: str) -> Run:
    f = library(engine)

    def norm(x: Any) -> Any:
        x = x - x.mean(-1, keepdims=True)
        return x / f.np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)

    def dropout(x: Any, key: Any) -> Any:
        return f.np.where(f.random.bernoulli(key, 1 - RATE, x.shape), x / (1 - RATE), 0)

    def loss(p: Any, ids: Any, key: Any) -> Any:
        x, keys = p["words"][ids[:, :-1]] + p["places"], f.random.split(key, 2 * LAYERS)
        for n, (qkv, out, up, down) in enumerate(p["layers"]):
            heads = (norm(x) @ qkv).reshape(len(ids), TOKENS, 3, HEADS, -1)
            q, k, v = (heads[:, :, part].swapaxes(1, 2) for part in range(3))
            scores = f.np.where(np.tri(TOKENS, dtype=bool), q @ k.swapaxes(2, 3) * 32**-0.5, -1e9)
            mixed = (f.nn.softmax(scores) @ v).swapaxes(1, 2).reshape(x.shape)
            x = x + dropout(mixed @ out, keys[2 * n])
            x = x + dropout(f.nn.gelu(norm(x) @ up, approximate=True) @ down, keys[2 * n + 1])
        logits = f.nn.log_softmax(norm(x) @ p["words"].T)
        return -f.np.take_along_axis(logits, ids[:, 1:, None], -1).mean()

    def step(p: Any, ids: Any, key: Any) -> Any:
        return f.map(lambda w, g: w - 0.01 * g, p, f.top.grad(loss)(p, ids, key))

    shapes = (WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)
    p = {"words": normal(WORDS, WIDTH), "places": normal(TOKENS, WIDTH)}
    p["layers"] = [[normal(*shape) for shape in shapes] for _ in range(LAYERS)]
    ids = np.random.default_rng(0).integers(0, WORDS, (8, TOKENS + 1))
    given, compiled = (*f.map(_resident(engine), (p, ids)), f.random.key(0)), f.top.jit(step)
    return lambda: {"words": np.asarray(compiled(*given)["words"])}


def _resident(engine: str) -> Any:
    return np.asarray if engine == "dlcomp" else library(engine).np.asarray


def attention(form: str) -> Run:
    given = [normal(8, 512, 64) * x for x in (1, 2, 3)]
    plain = flash_attention.schedule(*given)
    run: Callable[..., Any] = (
        plain.auto() if form == "auto" else scheduled_by_hand(plain)
    ).compile()
    if form == "jit":
        run = dlcomp.jit(partial(lambda script, *x: script(*x), run))
    return lambda: {"y": run(*given)}


def activation_bytes(wrap: Callable[..., Any]) -> int:
    """Of the workspace of a gradient through 24 residual MLPs."""

    def loss(weights: Any, x: Any) -> Any:
        for up, down in weights:
            x = wrap(lambda x, up, down: x + ops.gelu(ops.layer_norm(x) @ up) @ down)(x, up, down)
        return (x * x).sum()

    weights = [(normal(128, 512), normal(512, 128))] * 24
    module = dlcomp.jit(dlcomp.grad(loss)).lower(weights, normal(1024, 128))
    Pipeline.of(Options(), end="memref").run(module)
    return sum(map(int, re.findall(r"memref.alloc.*memref<(\d+)xi8>", str(module))))


@click.command(help=__doc__)
@click.option("--rounds", default=8, show_default=True)
def main(rounds: int) -> None:
    print("| Measure | Against | Ratio | Of |\n|---|---|--:|---|")
    for title, load, ours, peer in (
        ("Per-example gradients of an MLP", per_example_gradients, "dlcomp", "JAX"),
        ("A training step of a small GPT, with dropout", gpt_step, "dlcomp", "JAX"),
        ("Flash attention under `jit`", attention, "jit", "the script alone"),
        ("Flash attention with `auto()`", attention, "auto", "a schedule by hand"),
    ):
        result = compare_runs({x: partial(load, x) for x in (ours, peer)}, rounds, 0.1)
        own, other = result.milliseconds.values()
        detail = f"speed: {own:.1f} ms, error {result.error(ours, peer):.0e}"
        print(f"| {title} | {peer} | {other / own:.2f}× | {detail} |", flush=True)
    saved, kept = map(activation_bytes, (dlcomp.checkpoint, lambda f: f))
    print(
        f"| `checkpoint` on 24 layers | none | {saved / kept:.2f}× | memory: {saved / 1e6:.0f} MB |"
    )


if __name__ == "__main__":
    main()
