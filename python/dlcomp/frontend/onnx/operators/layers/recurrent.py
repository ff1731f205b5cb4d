"""RNN, GRU and LSTM: each is a cell, which one loop runs over time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.dlgraph.host import Barrier
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.activations import relu, sigmoid, softplus, softsign
from dlcomp.frontend.nn.arrays import expect_shape, shape_of
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.onnx.registry import AttributeGroup, Floats, Node, Strings, importer

Direction = Literal["forward", "reverse", "bidirectional"]
Activation = Callable[[Tensor], Tensor]

_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], Floats]] = {
    "relu": (relu, ()),
    "tanh": (build.tanh, ()),
    "sigmoid": (sigmoid, ()),
    "softsign": (softsign, ()),
    "softplus": (softplus, ()),
    "elu": (lambda a, x: build.select(build.less(x, 0), a * build.expm1(x), x), (1.0,)),
    "leakyrelu": (lambda a, x: build.select(build.less(x, 0), a * x, x), (0.01,)),
    "thresholdedrelu": (lambda a, x: build.select(build.less(x, a), 0, x), (1.0,)),
    "affine": (lambda a, b, x: a * x + b, (1.0, 0.0)),
    "scaledtanh": (lambda a, b, x: a * build.tanh(b * x), (1.0, 1.0)),
    "hardsigmoid": (lambda a, b, x: arrays.clamp(a * x + b, 0, 1), (0.2, 0.5)),
}
"""Each one's function, and the defaults of the alpha and beta that it takes."""


@dataclass(frozen=True, kw_only=True)
class RecurrentAttributes(AttributeGroup):
    hidden_size: int | None = None
    direction: Direction = "forward"
    layout: Literal[0, 1] = 0
    clip: float | None = None
    activations: Strings = ()
    activation_alpha: Floats = ()
    activation_beta: Floats = ()


@dataclass(frozen=True)
class Cell:
    """The parameters of one direction."""

    direction: int
    weights: Tensor
    bias: Tensor
    activations: Sequence[Activation]
    clip: float | None

    def recur(self, state: Tensor, first: int, count: int) -> list[Tensor]:
        """`state * R^T + Rb`, for `count` gates from the `first`."""
        hidden = self.weights.shape[1]
        weights, bias = (
            build.narrow(x, 0, first * hidden, count * hidden) for x in (self.weights, self.bias)
        )
        return arrays.split(build.contract("bh,gh->bg", state, weights) + bias, 1, [hidden] * count)

    def activate(self, number: int, x: Tensor) -> Tensor:
        clipped = x if self.clip is None else arrays.clamp(x, -self.clip, self.clip)
        return self.activations[number](clipped)


@importer("RNN", since=7)
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    node: Node,
    stated: RecurrentAttributes,
) -> list[Tensor | None]:
    def step(cell: Cell, inputs: list[Tensor], h: Tensor) -> list[Tensor]:
        return [cell.activate(0, inputs[0] + cell.recur(h, 0, 1)[0])]

    # The default names an activation for each direction, even if there is only one.
    if len(stated.activations) == 2 and stated.direction != "bidirectional":
        stated = replace(stated, activations=stated.activations[:1])
    functions = _activations(stated, "Tanh")
    layer = Layer(step, 1, functions, stated, node.wants(0))
    return layer(x, w, r, b, sequence_lens, initial_h)


@importer("GRU", since=7)
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    node: Node,
    stated: RecurrentAttributes,
    linear_before_reset: bool = False,
) -> list[Tensor | None]:
    def step(cell: Cell, inputs: list[Tensor], h: Tensor) -> list[Tensor]:
        own = cell.recur(h, 0, 3 if linear_before_reset else 2)
        update, reset = (cell.activate(0, inputs[gate] + own[gate]) for gate in (0, 1))
        recalled = reset * own[2] if linear_before_reset else cell.recur(reset * h, 2, 1)[0]
        return [(1 - update) * cell.activate(1, inputs[2] + recalled) + update * h]

    functions = _activations(stated, "Sigmoid", "Tanh")
    layer = Layer(step, 3, functions, stated, node.wants(0))
    return layer(x, w, r, b, sequence_lens, initial_h)


@importer("LSTM", since=7)
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    p: Tensor | None = None,
    *,
    node: Node,
    stated: RecurrentAttributes,
    input_forget: bool = False,
) -> list[Tensor | None]:
    functions = _activations(stated, "Sigmoid", "Tanh", "Tanh")
    hidden = shape_of(r, "R", 3)[2]
    peepholes = None if p is None else widen(expect_shape(p, "P", len(functions), 3 * hidden))

    def step(cell: Cell, inputs: list[Tensor], h: Tensor, c: Tensor) -> list[Tensor]:
        sums = list(map(build.add, inputs, cell.recur(h, 0, 4)))

        def gate(number: int, memory: Tensor) -> Tensor:
            if peepholes is None:
                return cell.activate(0, sums[number])
            weights = arrays.split(arrays.entry(peepholes, 0, cell.direction), 0, [hidden] * 3)
            return cell.activate(0, sums[number] + weights[number] * memory)

        admitted = gate(0, c)
        retained = 1 - admitted if input_forget else gate(2, c)
        c = retained * c + admitted * cell.activate(1, sums[3])
        return [gate(1, c) * cell.activations[2](c), c]

    layer = Layer(step, 4, functions, stated, node.wants(0))
    return layer(x, w, r, b, sequence_lens, initial_h, initial_c)


def _activations(stated: RecurrentAttributes, *defaults: str) -> list[list[Activation]]:
    """By direction. Each function uses up an alpha and a beta only if it takes one."""
    directions = 2 if stated.direction == "bidirectional" else 1
    names, count = stated.activations or defaults * directions, len(defaults)
    if len(names) != count * directions:
        raise DlcompError(f"it needs {count * directions} activations, but has {len(names)}")
    unused = iter(stated.activation_alpha), iter(stated.activation_beta)
    functions = list[Activation]()
    for name in names:
        if name.lower() not in _ACTIVATIONS:
            raise DlcompError(f"there is no activation '{name}'")
        function, fallbacks = _ACTIVATIONS[name.lower()]
        functions.append(partial(function, *map(next, unused, fallbacks)))
    return [functions[start : start + count] for start in range(0, len(names), count)]


@dataclass(frozen=True)
class Layer:
    """`step(cell, inputs, *states)` gives the next states; `inputs` is `x * W^T + Wb` by gate."""

    step: Callable[..., list[Tensor]]
    gates: int
    activations: list[list[Activation]]
    stated: RecurrentAttributes
    keeps_history: bool

    def __call__(
        self,
        x: Tensor,
        w: Tensor,
        r: Tensor,
        b: Tensor | None,
        lengths: Tensor | None,
        *initial: Tensor | None,
    ) -> list[Tensor | None]:
        """The first state at each time, then each state's last value."""
        is_batch_first = self.stated.layout
        dtype, x = x.dtype, arrays.move_axis(widen(x), is_batch_first, 0)
        (time, batch, features), directions = shape_of(x, "X", 3), len(self.activations)
        hidden = self.stated.hidden_size or shape_of(r, "R", 3)[2]
        width = self.gates * hidden
        w = widen(expect_shape(w, "W", directions, width, features))
        r = widen(expect_shape(r, "R", directions, width, hidden))
        b = build.full([directions, 2 * width], 0, dtype) if b is None else b
        b = widen(expect_shape(b, "B", directions, 2 * width))
        if lengths is not None:
            lengths = expect_shape(lengths, "sequence_lens", batch)
            lengths = arrays.along(arrays.check_within(lengths, "sequence_lens", 0, time), 0, 2)

        def start(state: Tensor | None, number: int) -> Tensor:
            if state is None:
                return build.full([batch, hidden], 0, x.dtype)
            outer = (batch, directions) if is_batch_first else (directions, batch)
            state = expect_shape(state, "an initial state", *outer, hidden)
            return widen(arrays.entry(state, is_batch_first, number))

        if not (isinstance(time, int) or isinstance(batch, int)):
            x = Barrier(x).build()  # Either may be 1. Once stored, they are one run of rows.
        runs = []
        for number, functions in enumerate(self.activations):
            input_bias, own_bias = arrays.split(arrays.entry(b, 0, number), 0, [width] * 2)
            inputs = build.contract("tbi,gi->tbg", x, arrays.entry(w, 0, number)) + input_bias
            cell = Cell(number, arrays.entry(r, 0, number), own_bias, functions, self.stated.clip)
            runs.append(self._run(cell, inputs, lengths, [start(s, number) for s in initial]))
        history, *last = (build.cast(arrays.stack(each, -3), dtype) for each in zip(*runs))
        if is_batch_first:
            history, *last = (arrays.move_axis(y, -2, 0) for y in (history, *last))
        return [history if self.keeps_history else None, *last]

    def _run(
        self, cell: Cell, inputs: Tensor, lengths: Tensor | None, states: list[Tensor]
    ) -> list[Tensor]:
        time, (batch, hidden) = inputs.shape[0], states[0].shape
        is_reversed = self.stated.direction == "reverse" or cell.direction == 1

        def advance(count: Tensor, history: Tensor, *old: Tensor) -> list[Tensor]:
            now = time - 1 - count if is_reversed else count
            new = self.step(
                cell, arrays.split(arrays.take(inputs, now), 1, [hidden] * self.gates), *old
            )
            output = new[0]
            if lengths is not None:
                is_live = build.less(now, lengths)
                output = build.select(is_live, output, 0)
                new = [build.select(is_live, *pair) for pair in zip(new, old)]
            if self.keeps_history:
                history = arrays.put(history, now, output)
            return [history, *new]

        history = build.full([time * self.keeps_history, batch, hidden], 0, inputs.dtype)
        history, *states = control.iterate(time, advance, [history, *states])
        if lengths is not None:
            states = [build.select(build.equal(lengths, 0), 0, state) for state in states]
        return [history, *states]
