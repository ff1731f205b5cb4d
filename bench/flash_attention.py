"""Attention with an online softmax, as a script, and a schedule for it."""

from typing import Any

from dlcomp.script import allocate, exp, output_tensor, script

BLOCK = 64


@script
def flash_attention(q: Any, k: Any, v: Any) -> Any:
    heads, tokens, width = q.shape
    y = output_tensor(q.shape, "float32")
    for h in range(heads):
        for first in range(tokens // BLOCK):
            peak, total = allocate((BLOCK,), "float32"), allocate((BLOCK,), "float32")
            sums = allocate((BLOCK, width), "float32")
            for r in range(BLOCK):
                peak[r] = float("-inf")
            for keys in range(tokens // BLOCK):
                s, decay = allocate((BLOCK, BLOCK), "float32"), allocate((BLOCK,), "float32")
                for i in range(BLOCK):
                    for j in range(BLOCK):
                        for d in range(width):
                            s[i, j] += q[h, first * BLOCK + i, d] * k[h, keys * BLOCK + j, d]
                for m in range(BLOCK):
                    highest = peak[m]
                    for a in range(BLOCK):
                        highest = max(highest, s[m, a])
                    decay[m], peak[m] = exp(peak[m] - highest), highest
                    total[m] *= decay[m]
                    for b in range(BLOCK):
                        s[m, b] = exp(s[m, b] - highest)
                        total[m] += s[m, b]
                    for c in range(width):
                        sums[m, c] *= decay[m]
                for row in range(BLOCK):
                    for key in range(BLOCK):
                        for e in range(width):
                            sums[row, e] += s[row, key] * v[h, keys * BLOCK + key, e]
            for t in range(BLOCK):
                for u in range(width):
                    y[h, first * BLOCK + t, u] = sums[t, u] / total[t]
    return y


def scheduled_by_hand(s: Any) -> Any:
    s = s.split("i", 4).reorder("i", "d", "i_inner", "j").cache_read("k", "keys")
    s = s.split("row", 4).reorder("row", "key", "row_inner", "e").unroll("i_inner", "row_inner")
    for loop in "jabceu":
        s = s.vectorize(loop)
    return s.parallel("h")
