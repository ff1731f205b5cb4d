import numpy as np

import dlcomp
from both_modes import assert_same
from dlcomp.script import placeholder, script


@script
def outer(a, b):
    c = output_tensor((len(a), len(b)), "float32")
    for i in range(len(a)):
        for j in range(len(b)):
            c[i, j] = a[i] * b[j]
    return c


def test_a_compiled_script_brings_its_schedule():
    a, b = np.arange(5, dtype=np.float32), np.arange(16, dtype=np.float32)
    scheduled = outer(placeholder(5), placeholder(16)).vectorize("j").compile()
    function = dlcomp.jit(lambda a, b: scheduled(a + 1, b))
    assert_same(function(a, b), np.outer(a + 1, b))
    assert "vectorize" in str(function.lower(a, b))


def test_spelled_floats_and_functions_of_base_two():
    @script
    def summary(a):
        largest, total = float("-inf"), 0.0
        for i in range(len(a)):
            if not isnan(a[i]):
                largest = max(largest, -a[i])
                total += exp2(a[i]) + log2(a[i]) + log1p(a[i])
        return largest, total

    a = np.array([3, np.nan, 0.5])
    expected = -0.5, np.nansum(np.exp2(a) + np.log2(a) + np.log1p(a))
    np.testing.assert_allclose([summary(a), summary.compile(a)(a)], [expected] * 2, 1e-12)
