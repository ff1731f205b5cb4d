import functools
import gc

import hypothesis
import pytest
from mlir import ir

import native
from dlcomp.compiler.cache import fingerprint
from dlcomp.dialects.core import bindings  # noqa: F401  (It takes the hash that is removed below.)

# No test depends on the machine's speed: see docs/internals/testing.md.
hypothesis.settings.register_profile(
    "no clock", deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("no clock")


def pytest_collection_finish():
    """Each full collection would otherwise visit PyTorch and all the other imports."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def own_sources_are_read_once():
    """No test edits them, and each compile would read them three times."""
    read, package = fingerprint._sources, str(fingerprint.PACKAGE)
    kept = functools.cache(lambda: [*read(package)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fingerprint, "_sources", lambda x: kept() if x == package else read(x))
        yield


@pytest.fixture(autouse=True, scope="session")
def private_cache_and_counted_time(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DLCOMP_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("DLCOMP_SUPEROPT_COUNTS_WORK", "1")
        yield


@pytest.fixture(autouse=True, scope="session")
def operations_are_never_hashed():
    """The bindings hash them by content, which is right until an operand changes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ir.Operation, "__hash__", None)
        patch.setattr(ir.OpView, "__hash__", None)
        yield


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    native.floats.calls.clear()
