"""What a tuning log has chosen for a module, which carries it as JSON in an attribute."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from mlir import ir

from dlcomp.dialects.attributes import TUNING
from dlcomp.dialects.core import Op, current_context, locations, walk
from dlcomp.errors import DlcompError
from dlcomp.support.choices import Chooser, Site
from dlcomp.support.digest import short_key


def is_tuned(operation: ir.Operation) -> bool:
    return TUNING in _module_of(operation).attributes


def winners(operation: ir.Operation) -> Mapping[str, Mapping[str, Any]]:
    """Those of the module that `operation` is, or is in."""
    return _parsed(_module_of(operation).attributes[TUNING].value) if is_tuned(operation) else {}


def choose_for(
    op: Op,
    name: str,
    default: int,
    options: Iterable[int],
    cost: Callable[[int], float] | None = None,
) -> int:
    """As a `Chooser`, for a decision that comes before there are kernels."""
    if not is_tuned(op.operation):
        return default
    operation, kind = op.operation, op.name.partition(".")[2]
    attributes = sorted(
        f"{key}={value}" for key, value in operation.attributes.items() if "Segment" not in key
    )
    key = short_key(kind, repr([attributes, [str(x.value.type) for x in op.inputs]]))
    choose = Chooser(winners(operation).get(key, {}).get("choices", {}))
    taken = choose(name, default, options, cost)
    nodes = locations.node_names(operation.location)
    current_context().sites += [Site(key, decision, nodes) for decision in choose.decisions]
    return taken


def _module_of(operation: ir.Operation) -> ir.Operation:
    return [*walk.ancestors(operation)][-1]


@lru_cache(1)
def _parsed(text: str) -> Mapping[str, Mapping[str, Any]]:
    try:
        found = dict(json.loads(text))
        if all(type(n) is int for x in found.values() for n in x.get("choices", {}).values()):
            return found
    except (ValueError, TypeError, AttributeError):
        pass
    raise DlcompError(f"{TUNING} must be a JSON object of steps or choices by key")
