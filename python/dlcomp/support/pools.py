"""The way to a Dask pool, for the tuner and the superoptimizer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dlcomp.errors import DlcompError
from dlcomp.support.exports import of_extra


def connect(address: str) -> Any:
    """A `distributed.Client`. For a `tls://` address, Dask's configuration names the keys."""
    distributed = of_extra("tune", "distributed", "a pool")
    if not isinstance(address, str) or not address:
        raise DlcompError(
            f'scheduler must be an address such as "tcp://host:8786", not {address!r}'
        )
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise DlcompError(f"cannot reach a Dask scheduler at {address}: {error}") from None


@contextmanager
def speaking_to(address: str) -> Iterator[None]:
    from distributed.client import ClosedClientError

    try:
        yield
    except (OSError, ClosedClientError) as error:
        raise DlcompError(f"lost the Dask pool at {address}: {error}") from None
