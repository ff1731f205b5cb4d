"""A seeded share of the random graphs. `python -m random_graphs` is the long run."""

from pathlib import Path

import onnx
import pytest
from hypothesis import HealthCheck, given, settings

from dlcomp.dialects.core import walk
from dlcomp.frontend.onnx import import_onnx
from dlcomp.passes.graph import algebra
from dlcomp.passes.infra.numerics import Numerics
from dlcomp.target.instruction_sets import runnable_targets
from native import floats, lower
from random_graphs.generate import Case, cases, draw_cases
from random_graphs.judge import after_stage, judge, natively

FOUND = Path(__file__).parents[1] / "random_graphs" / "found"


def mismatches(drawn, engine, fewest_peers=0, **keywords):
    """ONNX Runtime must run `fewest_peers` of them, since the judge passes over its errors."""
    verdicts = judge(drawn, engine, **keywords)
    assert sum(has_peer for _, has_peer in verdicts) >= fewest_peers
    pairs = zip(drawn, verdicts, strict=True)
    return [f"{case}\n{problems}" for case, (problems, _) in pairs if problems]


@pytest.mark.parametrize(("seed", "target"), [*enumerate(runnable_targets()[-2:])])
def test_native_code_agrees_with_the_interpreter_and_onnxruntime(seed, target):
    assert mismatches(draw_cases(20, seed), natively(target), fewest_peers=10) == []


def test_so_it_does_with_the_schedules_of_large_tensors():
    engine = natively(runnable_targets()[-1], l2_bytes=2048)
    assert mismatches(draw_cases(20, 7), engine, with_onnxruntime=False) == []


@settings(max_examples=30, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(cases())
def test_graph_and_layout_passes_keep_results(case):
    assert mismatches([case], after_stage("dltensor")) == []


def test_the_graphs_reach_the_algorithms():
    wanted = {"winograd_input", "pack", "stash", "border", "layer_norm", "while", "if"}
    for case in (case for seed in range(3) for case in draw_cases(100, seed)):
        if has_node(case, "Conv", "Softmax", "If", "Loop"):
            module = import_onnx(case.model.SerializeToString())
            lower(module, "dltensor", target="x86-64-v4")
            wanted -= {op.name.partition(".")[2] for op in walk.nested(module.operation)}
        if not wanted:
            break
    assert wanted == set()


@pytest.mark.parametrize("path", sorted(FOUND.glob("*.onnxtxt")), ids=lambda path: path.stem)
def test_a_graph_that_once_failed(path):
    """Its first line names the target. Each dynamic size is 3, then 1, then 17."""
    model, target = onnx.parser.parse_model(text := path.read_text()), text.split()[1]
    runs = [
        {
            port.name: floats(*(n.dim_value or size for n in port.type.tensor_type.shape.dim))
            for port in model.graph.input
        }
        for size in (3, 1, 17)
    ]
    engine = natively(target if target in runnable_targets() else "host")
    assert mismatches([Case(model, runs)], engine) == []


def has_node(case, *operators):
    return any(node.op_type in operators for node in case.model.graph.node)


def test_hostile_inputs_show_what_fast_math_does():
    def unguarded(module, case):
        Numerics.requested(fast_math=True, precision="f32").attach(module)
        return after_stage("dltensor")(module, case)

    drawn = [case for case in draw_cases(100, 1) if has_node(case, "Conv")]
    drawn.sort(key=lambda case: len(case.model.graph.node))
    found = (x for case in drawn for x in mismatches([case], unguarded, with_onnxruntime=False))
    assert "against float64" in next(found)


def test_a_broken_guard_is_found(monkeypatch):
    """x * 0 = x - x = 0 holds for integers alone."""
    drawn = [case for case in draw_cases(150, 2) if has_node(case, "Sub", "Mul")]
    engine = after_stage("dlgraph")
    assert mismatches(drawn, engine, with_onnxruntime=False) == []
    monkeypatch.setattr(algebra, "_may_be_nan", lambda _: False)
    assert mismatches(drawn, engine, with_onnxruntime=False) != []
