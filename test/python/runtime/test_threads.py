"""Work on large arrays that is shared among threads."""

import numpy as np
import pytest

from dlcomp.dialects.io.weights import WeightStore
from dlcomp.runtime import _native


@pytest.mark.parametrize("cpus", [1, 3, 64])
@pytest.mark.parametrize("shape", [(1, 2, 1 << 19), (1021, 1, 1031)])
def test_a_weight_has_one_key_however_many_threads_copy_it(monkeypatch, cpus, shape):
    monkeypatch.setattr(_native, "available_cpus", lambda: cpus)
    strided, store = np.random.default_rng(0).random(shape[::-1], np.float32).T, WeightStore()
    key = store.add(strided)
    assert store[key].tobytes() == strided.tobytes() and key == store.add(strided.copy())
