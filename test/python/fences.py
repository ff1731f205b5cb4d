"""Arrays beside unreadable pages, so that native code which reads past one crashes."""

import ctypes
import mmap

import numpy as np

_NO_ACCESS = 0
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def fenced(array, *, at_start=False):
    """A copy whose last byte is the last readable one, or whose first is the first."""
    room = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, room + 2 * mmap.PAGESIZE), np.uint8)
    for fence in (0, mmap.PAGESIZE + room):
        assert _mprotect(pages.ctypes.data + fence, mmap.PAGESIZE, _NO_ACCESS) == 0
    start = mmap.PAGESIZE + (0 if at_start else room - array.nbytes)
    copy = pages[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def run_fenced(model, inputs, *, at_start=False):
    """The model's outputs, in order. It may neither read around its inputs nor write to them."""
    copies = {name: fenced(np.asarray(x), at_start=at_start) for name, x in inputs.items()}
    outputs = list(model.run(copies).values())
    for name, x in inputs.items():
        assert copies[name].tobytes() == np.asarray(x).tobytes(), f"input {name} was written to"
    return outputs
