"""The function that PyTorch calls with each graph that it has captured.

AOTAutograd makes functional graphs of ATen operators from it: one for inference, or a forward and
a backward one. It also does the writes to arguments, and rebuilds results that are their views.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch._inductor.config
from torch._dynamo.backends.common import aot_autograd
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule, Node
from torch.utils._python_dispatch import _disable_current_modes

from dlcomp.compiler.arguments import check_options
from dlcomp.errors import DlcompError
from dlcomp.frontend.torch.captured import edit
from dlcomp.frontend.torch.decompositions import decompositions
from dlcomp.frontend.torch.dropout import bypass_idle_dropout, draw_in_memory_order
from dlcomp.frontend.torch.dynamo.partition import partitioned
from dlcomp.frontend.torch.dynamo.placement import Placement
from dlcomp.frontend.torch.dynamo.saving import forward_and_backward
from dlcomp.frontend.torch.dynamo.segment import Settings
from dlcomp.frontend.torch.graph import has_complex_numbers
from dlcomp.frontend.torch.interpolation import interpolate_by_axis
from dlcomp.frontend.torch.strides import Layout
from dlcomp.runtime.arguments import check_choice, check_threads

DEFAULTS: dict[str, Any] = {
    "fallback": True,
    "freeze": None,
    "threads": None,
    "precision": "f32",
    "winograd": True,
    "fast_math": False,
    "blas": None,
    "cache": True,
    "plugins": (),
}


def backend(
    graph: GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` are `fallback`, `freeze` and keywords of `dlcomp.compile`. `mode` has no effect."""
    settings = _settings(options or {})
    edit(graph, bypass_idle_dropout, draw_in_memory_order, interpolate_by_axis)
    training = replace(settings, freeze=False, is_training=True)
    compiler = aot_autograd(
        inference_compiler=partial(_compile_for_inference, settings),
        fw_compiler=partial(_compile, training),
        bw_compiler=partial(_compile, replace(training, donates=True)),
        partition_fn=forward_and_backward,
        decompositions=decompositions(),
    )
    # AOTAutograd copies a result's gradient into its strides, which loses some if those overlap.
    settled = {} if _gives_dense_results(graph) else {"guess_tangent_strides_as_outputs": False}
    # Otherwise it drops a draw that goes unused, and later ones are not eager's.
    keeping_draws = torch._inductor.config.patch(fallback_random=True)
    with torch._functorch.config.patch(settled), keeping_draws:
        return compiler(graph, examples)  # type: ignore[no-any-return]


def _gives_dense_results(graph: GraphModule) -> bool:
    results = (x.meta.get("example_value") for x in graph.graph.output_node().all_input_nodes)
    tracked = (x for x in results if torch.is_tensor(x) and x.requires_grad and not x.is_nested)
    return all(x.layout != torch.strided or Layout.of(x).is_dense for x in tracked)


def _settings(given: Mapping[str, Any]) -> Settings:
    if unknown := [name for name in given if name not in DEFAULTS]:
        raise DlcompError(f"dlcomp has no option {unknown[0]!r}", f"it has {', '.join(DEFAULTS)}")
    chosen = DEFAULTS | dict(given)
    check_choice("freeze", chosen["freeze"], [None, True, False])
    for name in ("fallback", "cache"):
        check_choice(name, chosen[name], [True, False])
    passed = (chosen[name] for name in ("plugins", "winograd", "precision", "blas"))
    options = check_options(None, "host", *passed, fast_math=chosen["fast_math"])
    threads = check_threads(chosen["threads"]) or torch.get_num_threads()
    return Settings(options, threads, chosen["cache"], chosen["fallback"], chosen["freeze"])


def _compile(
    settings: Settings, graph: GraphModule, _: Sequence[Any], written: Sequence[Node] = ()
) -> Callable[..., Any]:
    with unset_fake_temporarily():
        placement = Placement(graph.graph, may_fall_back=settings.fallback)
    placement.report()
    run = partitioned(graph, placement, settings, written).forward
    if any(map(has_complex_numbers, placement.reasons)):
        # AOTAutograd makes its first call under a mode, in which kernels ignore lazy conjugates.
        run = _disable_current_modes()(run)

    def call(arguments: list[Any]) -> Any:
        return run(arguments)

    call._boxed_call = True  # type: ignore[attr-defined]  # It empties the list, to free early.
    return call


def _compile_for_inference(
    settings: Settings, graph: GraphModule, examples: Sequence[Any]
) -> Callable[..., Any]:
    inputs = graph.graph.find_nodes(op="placeholder")
    written = torch._guards.TracingContext.get().fw_metadata.mutated_inp_runtime_indices
    return _compile(settings, graph, examples, [inputs[number] for number in written])
