"""The ONNX operators that this process has defined by scripts. Imports neither MLIR nor onnx."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from dlcomp.errors import DlcompError
from dlcomp.support.digest import digest

Operator = Callable[..., list[Any]]
"""Takes a node, its inputs and its attributes, and builds its outputs."""

REGISTERED: dict[tuple[str, str], Operator] = {}
"""By domain and name."""
_BUILT_IN = ("", "ai.onnx", "com.microsoft")


@dataclass(frozen=True)
class Shipped:
    """An operator on its way to the process that compiles. Its text is part of a cache's key."""

    domain: str
    name: str
    digest: str
    contents: bytes = field(repr=False)


def register(domain: str, name: str, operator: Operator) -> None:
    if not (isinstance(domain, str) and isinstance(name, str) and name):
        raise DlcompError(f"an operator needs a name and a domain, not {name!r} and {domain!r}")
    if domain in _BUILT_IN or domain.startswith("ai.onnx."):
        raise DlcompError(f"the domain {domain!r} is taken", "use your own, such as 'com.example'")
    _ship(domain, name, operator)  # so that one which cannot be sent is refused here
    REGISTERED[domain, name] = operator


def shipped() -> tuple[Shipped, ...]:
    return tuple(_ship(*key, operator) for key, operator in sorted(REGISTERED.items()))


def _ship(domain: str, name: str, operator: Operator) -> Shipped:
    try:
        contents = pickle.dumps(operator)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise DlcompError(
            f"the script of {domain}.{name} uses something that is no constant: {error}"
        ) from None
    return Shipped(domain, name, digest(contents), contents)


@contextmanager
def received(operators: Iterable[Shipped]) -> Iterator[None]:
    """Registers them for a while: the next compile in this process may have others."""
    before = dict(REGISTERED)
    try:
        for each in operators:
            try:
                REGISTERED[each.domain, each.name] = pickle.loads(each.contents)
            except (ImportError, AttributeError) as error:
                raise DlcompError(
                    f"the script of {each.domain}.{each.name} uses a function that is no script: "
                    f"{error}"
                ) from None
        yield
    finally:
        REGISTERED.clear()
        REGISTERED.update(before)
