"""NVIDIA's cuBLAS, for the models that were compiled to use it."""

import ctypes
import weakref
from contextlib import suppress
from ctypes import byref, c_char_p, c_void_p

from dlcomp.errors import DlcompError
from dlcomp.runtime.cuda import Driver

_GEMM = "cublasGemmStridedBatchedEx_64"


class Cublas:
    """A handle that works on one stream. The driver's context must be current."""

    def __init__(self, driver: Driver, stream: int) -> None:
        self._library = library = driver.library if driver.is_emulated else _installed()
        library.cublasGetStatusString.restype = c_char_p
        self.gemm, self.handle = ctypes.cast(library[_GEMM], c_void_p), c_void_p()
        self.check(library.cublasCreate_v2(byref(self.handle)), "starting")
        weakref.finalize(self, _destroy, driver, library, self.handle).atexit = False
        self.check(library.cublasSetStream_v2(self.handle, c_void_p(stream)), "starting")

    def check(self, status: int, doing: str) -> None:
        if status:
            cause = self._library.cublasGetStatusString(status).decode()
            raise DlcompError(f"cuBLAS error {status} in {doing}: {cause}")


def _installed() -> ctypes.CDLL:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        (library := ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path))[_GEMM]
    except (ImportError, RuntimeError, OSError, AttributeError) as error:
        raise DlcompError(
            f"the model needs cuBLAS 12 or later, which cannot be loaded: {error}",
            "pip install cuda-pathfinder nvidia-cublas-cu12, or compile it without blas",
        ) from None
    return library


def _destroy(driver: Driver, library: ctypes.CDLL, handle: c_void_p) -> None:
    with suppress(DlcompError), driver.current():
        library.cublasDestroy_v2(handle)
