"""Decides for each node whether it is compiled or stays in PyTorch, and says what stays."""

import logging
import operator
from enum import Enum, auto
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.utils._pytree import tree_leaves

from dlcomp.dialects.core.context import Context
from dlcomp.errors import DlcompError
from dlcomp.frontend.torch.aten import name_of, traced_arguments
from dlcomp.frontend.torch.aten.complex_numbers import FOURIER_TRANSFORMS
from dlcomp.frontend.torch.aten.creation import UNINITIALISED
from dlcomp.frontend.torch.dynamo.draws import is_draw, operator_of
from dlcomp.frontend.torch.dynamo.region import Region
from dlcomp.frontend.torch.graph import attribute, is_arithmetic, is_derived, traced
from dlcomp.frontend.torch.strides import Layout, is_constant
from dlcomp.frontend.torch.symbols import SYMBOLIC, expression

log = logging.getLogger("torch._dynamo.backends.dlcomp")

_ON_NUMBERS = (
    "_local_scalar_dense",
    "_assert_scalar",
    "_assert_tensor_metadata",
    "sym_constrain_range",
    "sym_constrain_range_for_size",
)
_OF_CONVOLUTION = "stride", "dilation", "output_padding", "groups"
_STATIC_ARGUMENTS = {
    "convolution": _OF_CONVOLUTION,
    "convolution_backward": _OF_CONVOLUTION,
    "linalg_vector_norm": ("ord",),
}
_OWN_ORDER_OF_TIES = ("topk", "kthvalue")
_QUICKER_IN_PYTORCH = {
    *FOURIER_TRANSFORMS,
    *("_linalg_det", "linalg_inv_ex", "_unique", "_unique2", "unique_dim", "bincount"),
    *("_embedding_bag", "_embedding_bag_forward_only"),
}


class Place(Enum):
    COMPILED = auto()
    EITHER = auto()
    """It costs nothing, as a view does, so it is repeated on each side that uses it."""
    DERIVED = auto()
    """A number that follows from the sizes of the inputs. Each side computes it for itself."""
    HOST = auto()
    """An input, a Python number, or a view of a storage: nothing that computes elements."""
    DRAW = auto()
    """Random numbers that depend on no tensor. PyTorch's generator has to give them."""
    FALLBACK = auto()


class Placement:
    def __init__(self, graph: Graph, *, may_fall_back: bool) -> None:
        self._may_fall_back = may_fall_back
        for node in graph.nodes:
            _specialise(node)
        self.symbols: dict[Any, tuple[Node, int | None]] = {}
        """For each symbol, the input that has it, and along which axis."""
        for node in graph.find_nodes(op="placeholder"):
            if isinstance(value := traced(node), SYMBOLIC) and expression(value).is_Symbol:
                self.symbols[expression(value)] = node, None
            for axis, size in enumerate(value.shape if torch.is_tensor(value) else ()):
                if not isinstance(size, int) and expression(size).is_Symbol:
                    self.symbols.setdefault(expression(size), (node, axis))
        self.places: dict[Node, Place] = {}
        self.reasons: dict[Node, str] = {}
        self._trials: dict[str, str | None] = {}
        self._context = Context()  # To make one takes ten times as long as a trial.
        self._read_with_gaps = _read_with_gaps(graph)
        for node in graph.nodes:
            self.places[node] = self._place(node)

    def report(self) -> None:
        left = {f"{name_of(operator_of(node))}: {why}": node for node, why in self.reasons.items()}
        if left and not self._may_fall_back:
            listed = "".join(f"\n  {what}{_source_line(node)}" for what, node in left.items())
            raise DlcompError(
                f"these operators cannot be compiled:{listed}",
                'without the option "fallback": False, they stay in PyTorch',
            )
        for what in left:
            torch._logging.warning_once(log, "dlcomp leaves to PyTorch the operator %s", what)
        if draws := {name_of(operator_of(node)) for node in self.places if is_draw(node)}:
            log.info("dlcomp takes from PyTorch's generator: %s", ", ".join(sorted(draws)))

    def _place(self, node: Node) -> Place:
        name = name_of(node.target)
        if is_derived(node, self.symbols):
            return Place.DERIVED
        if node.op == "get_attr":
            return Place.EITHER
        if node.op != "call_function" or is_arithmetic(node) or name in _ON_NUMBERS:
            return Place.HOST
        if node.target is operator.getitem:
            return Place.HOST if (its := self.places[node.args[0]]) == Place.FALLBACK else its
        if is_draw(node):
            return Place.DRAW
        reason = self._objection(node) or self._refusal(node)
        if _is_view(node) or name in UNINITIALISED:
            return Place.HOST if reason else Place.EITHER
        if reason:
            self.reasons[node] = reason
        return Place.FALLBACK if reason else Place.COMPILED

    def _objection(self, node: Node) -> str | None:
        """Why it would give other results than PyTorch, or be slower, though it has an importer."""
        name, value = name_of(node.target), traced(node)
        is_seeded = torch.Tag.nondeterministic_seeded in getattr(operator_of(node), "tags", ())
        if is_seeded and "attention" not in name:  # Its importer refuses dropout.
            return "it draws from PyTorch's generator"
        if name in _OWN_ORDER_OF_TIES and not value[0].is_floating_point():
            return "PyTorch has an order of its own for equal integers"
        has_offset = name.startswith("as_strided") and traced_arguments(node)[-1] is not None
        if has_offset and _base(node.args[0]).op == "placeholder":
            return "an input may start anywhere in its storage"
        if name in _QUICKER_IN_PYTORCH and self._may_fall_back:
            return "PyTorch's own is quicker"
        if node in self._read_with_gaps:
            return "its result has gaps in a storage that as_strided may read"
        held = [attribute(x) for x in node.all_input_nodes if x.op == "get_attr"]
        inner = (x for each in held if isinstance(each, GraphModule) for x in each.graph.nodes)
        return next(filter(None, map(self._objection, inner)), None)

    def _refusal(self, node: Node) -> str | None:
        """Imports it on trial, once for all nodes that are alike."""
        items = [user for user in node.users if user.target is operator.getitem]
        operands = map_arg((node.args, node.kwargs), _signature)
        key = repr((node.target, operands, _signature(node), [item.args[1] for item in items]))
        if key not in self._trials:
            try:
                Region([node, *items], [], self.symbols).imported({}, context=self._context)
                self._trials[key] = None
            except DlcompError as error:
                self._trials[key] = error.message.partition("): ")[2] or error.message
            except Exception as error:  # PyTorch can still run it, and the report shows the fault.
                self._trials[key] = f"its importer failed with {error!r}"
        return self._trials[key]


def _specialise(node: Node) -> None:
    """Has PyTorch guard on the dynamic integers that a kernel needs to know, such as strides."""
    if (names := _STATIC_ARGUMENTS.get(name_of(node.target))) is None:
        return
    order = [each.name for each in node.target._schema.arguments]
    given = dict(zip(order, traced_arguments(node)))
    for name in (*names, *["padding"] * given.get("transposed", False)):
        if (number := order.index(name)) < len(node.args):
            node.update_arg(number, map_arg(given[name], lambda x: guard_scalar(traced(x))))


def _read_with_gaps(graph: Graph) -> set[Node]:
    """Such an operator copies all the storage of its first operand, whose gaps then count too."""
    found: set[Node] = set()
    for node in graph.nodes:
        if name_of(node.target).startswith("as_strided"):
            while node.all_input_nodes and _has_gaps(node := _base(node.all_input_nodes[0])):
                found.add(node)
    return found


def _has_gaps(node: Node) -> bool:
    if not (torch.is_tensor(value := traced(node)) and value.layout == torch.strided):
        return False
    return not (Layout.of(value).is_dense and is_constant(value.storage_offset(), 0))


def _is_view(node: Node) -> bool:
    return getattr(node.target, "is_view", False) or name_of(node.target) == "_unsafe_view"


def _base(node: Node) -> Node:
    while _is_view(node) or node.target is operator.getitem:
        node = node.args[0]
    return node


def _signature(node: Node) -> str:
    if node.op == "get_attr":
        return str(node.target)
    return repr(
        [
            (x.dtype, x.device, x.shape, x.stride(), x.storage_offset())
            if torch.is_tensor(x) and x.layout == torch.strided
            else x
            for x in tree_leaves(traced(node))
        ]
    )


def _source_line(node: Node) -> str:
    places = [line.strip() for line in (node.stack_trace or "").splitlines() if 'File "' in line]
    return f" ({places[-1]})" if places else ""
