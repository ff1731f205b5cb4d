"""Finds the iterations that write nothing, as in the inside of a padding's border."""

from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.lowering.codegen.lanes import conjunction
from dlcomp.lowering.codegen.vectorize import partial_write
from dlcomp.lowering.schedule.bodies import Body
from dlcomp.lowering.schedule.nest import Loop, Nest


def idle_range(nest: Nest, body: Body, loop: Loop) -> tuple[Size, Size] | None:
    """Where such a run of iterations of `loop` begins, and how long it is."""
    stage, *others = nest.kernel.stages
    if others or (choice := partial_write(body, stage.outputs)) is None:
        return None
    condition = nest.in_loops(choice.condition)
    inner = {x.counter for x in nest.loops[nest.loops.index(loop) + 1 :]}
    if not (tests := conjunction(condition)) or sizes.symbols(condition) & inner:
        return None
    start: Size = 0
    end, is_idle = loop.extent, sizes.product([])
    for test in tests:
        gap = test.arguments[1] - test.arguments[0]
        step, first = sizes.slope(gap, loop.counter), sizes.substitute(gap, {loop.counter: 0})
        if step == 1:
            start = sizes.maximum(start, -first)
        elif step == -1:
            end = sizes.minimum(end, first + 1)
        elif step == 0:
            is_idle *= test.expr
        else:
            return None
    return start, is_idle * sizes.maximum(end - start, 0)
