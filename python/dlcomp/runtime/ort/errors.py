"""ONNX Runtime's exceptions, each of which is a `DlcompError` too."""

from collections.abc import Iterator
from contextlib import contextmanager

from dlcomp.errors import CompilerFault, DlcompError


class Fail(DlcompError):
    """A model cannot be compiled, or a run was stopped."""


class InvalidArgument(DlcompError, ValueError):
    """An input, an output's name or an option is wrong."""


class NoSuchFile(DlcompError):
    """The model's file cannot be read."""


class InvalidProtobuf(DlcompError):
    """The file is no ONNX model."""


class RuntimeException(DlcompError):
    """An operator failed."""


class RunFailure(InvalidArgument, Fail, RuntimeException):
    """Which of the three ONNX Runtime raises depends on the operator."""


NEVER_RAISED = (
    "DeviceReset",
    "EPFail",
    "EngineError",
    "InvalidGraph",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NotFound",
    "NotImplemented",
)


@contextmanager
def raised_as(kind: type[DlcompError]) -> Iterator[None]:
    try:
        yield
    except DlcompError as error:
        if isinstance(error, CompilerFault) or type(error).__module__ == __name__:
            raise
        raise kind(error.message, error.hint) from None
