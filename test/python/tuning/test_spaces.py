"""Whatever is chosen, the result is the same."""

import json
from random import Random

import pytest
from mlir import ir

from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.dialects.attributes import SCHEDULE, TUNING
from dlcomp.dialects.core import functions
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import Softmax
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.errors import DlcompError
from dlcomp.lowering.cpu.heuristics import plan_schedule
from dlcomp.lowering.schedule.kernel import read_parts
from dlcomp.lowering.schedule.steps import apply_schedule, to_attribute
from dlcomp.support.choices import Chooser, departures
from dlcomp.target.cpu import find_target
from dlcomp.target.instruction_sets import runnable_targets
from native import Dice, assert_agree, floats, load, lower, run, trace

FILTERS, DEPTHWISE, POINTWISE = floats(32, 16, 3, 3), floats(32, 1, 3, 3), floats(48, 32, 1, 1)
MATRIX = floats(40, 72)


def network(image, rows):
    x = build.conv(image, build.constant(FILTERS), [1, 1], [1, 1], 1)
    x = build.conv(build.tanh(x * 0.1), build.constant(DEPTHWISE), [1, 1], [1, 1], 32)
    x = build.conv(x, build.constant(POINTWISE), [1, 1], [1, 1], 1)
    y = build.matmul(rows, build.constant(MATRIX)) * 0.1
    shares = Softmax(build.contract("md,nd->mn", y, y) * 0.1, 1).build()
    return x, build.matmul(shares, y), build.reduce(y, "max", [0])


@pytest.mark.parametrize("seed", range(4))
def test_random_choices_give_the_same_results(seed):
    random, dynamic = Random(seed), seed % 2 == 1
    target = runnable_targets()[-1 - seed // 2]
    sizes = [(2, 13, 12, 29), (1, 5, 5, 1), (1, 7, 23, 50)][: 3 if dynamic else 1]
    runs = [[floats(n, 16, h, w), floats(m, 40)] for n, h, w, m in sizes]
    axes = dynamic and [["n", None, "h", "w"], ["m", None]]
    module = trace(network, runs[0], axes)
    expected, changed = [interpret(module, inputs) for inputs in runs], 0
    Pipeline.of(Options(target=target), end="memref")[:-1].run(module)
    with module.context, ir.Location.unknown():
        for kernel in functions.kernels(module.operation):
            while parts := read_parts(kernel):
                try:
                    schedule = plan_schedule(
                        parts,
                        find_target(target),
                        choose := Chooser(Dice(random, [None] * 5 + [0, 1, 2, 3, 5, 8, 64, 1024])),
                    )
                    apply_schedule(parts, schedule)
                except DlcompError:
                    continue
                kernel.attributes[SCHEDULE] = to_attribute(schedule)
                changed += len(departures(choose.decisions))
                break
        module.context.analysis.clear()
    assert changed > 10
    model = load(module, "memref", target)
    for inputs, wanted in zip(runs, expected):
        assert_agree(run(model, inputs), wanted, 2e-5)


@pytest.mark.parametrize(
    "choices",
    [{"img2col": 1, "panel_vectors": 3}, {"winograd": 2, "panel_vectors": 1}, {"winograd": 4}],
)
def test_each_algorithm_gives_the_same_results(choices):
    def traced(winners):
        module = trace(network, inputs)
        module.operation.attributes[TUNING] = ir.StringAttr.get(json.dumps(winners), module.context)
        return module

    inputs = [floats(1, 16, 13, 12), floats(29, 40)]
    plain, expected = lower(traced({}), "dltensor"), interpret(traced({}), inputs)
    assert {x.decision.name for x in plain.context.sites} >= choices.keys()
    tuned = lower(traced({x.key: {"choices": choices} for x in plain.context.sites}), "dltensor")
    taken = {(x.decision.name, x.decision.taken) for x in tuned.context.sites}
    assert taken >= set(choices.items())
    assert_agree(run(load(tuned, "dltensor"), inputs), expected, 2e-5)


def test_an_answer_that_is_no_option_counts_as_the_nearest():
    choose = Chooser({"rows": 7, "part.width": 2})
    assert choose("rows", 4, [2, 6, 12], cost=lambda n: 12 / n) == 6
    assert choose.within("part")("width", 1, [2]) == 2
    assert choose.decisions[0].estimates == {2: 2, 4: 1, 6: 2 / 3, 12: 1 / 3}
    assert Chooser()("rows", 4, [6]) == 4
