"""Scripts without a schedule, for the tests that give them one."""

from dlcomp.script import output_tensor, script


@script
def product(a, b):
    c = output_tensor((len(a), b.shape[1]), a.dtype)
    for i in range(len(a)):
        for j in range(b.shape[1]):
            for k in range(len(b)):
                c[i, j] += a[i, k] * b[k, j]
    return c
