"""A seeded share of the random graphs. `python -m random_graphs` is the long run."""

import pytest
from hypothesis import HealthCheck, given, settings

from dlcomp.passes import algebra
from dlcomp.passes.target import runnable_targets
from random_graphs.generate import cases, draw_cases
from random_graphs.judge import after_stage, judge, natively


def mismatches(drawn, engine, **keywords):
    verdicts = zip(drawn, judge(drawn, engine, **keywords), strict=True)
    return [f"{case}\n{problems}" for case, (problems, _) in verdicts if problems]


@pytest.mark.parametrize(("seed", "target"), [*enumerate(runnable_targets()[-2:])])
def test_native_code_agrees_with_the_interpreter_and_onnxruntime(seed, target):
    assert mismatches(draw_cases(20, seed), natively(target)) == []


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(cases())
def test_graph_and_layout_passes_keep_results(case):
    assert mismatches([case], after_stage("dltensor")) == []


def has_node(case, *operators):
    return any(node.op_type in operators for node in case.model.graph.node)


def test_a_broken_guard_is_found(monkeypatch):
    """x * 0 = x - x = 0 holds for integers alone."""
    drawn = [case for case in draw_cases(150, 2) if has_node(case, "Sub", "Mul")]
    engine = after_stage("dlgraph")
    assert mismatches(drawn, engine, with_onnxruntime=False) == []
    monkeypatch.setattr(algebra, "_may_be_nan", lambda _: False)
    assert mismatches(drawn, engine, with_onnxruntime=False) != []
