"""Names for contents, which weights and cache entries go by. Imports neither MLIR nor onnx."""

import hashlib
from pathlib import Path

_Hasher = hashlib.sha256


def digest(content: bytes | memoryview) -> str:
    return _Hasher(content).hexdigest()


def file_digest(path: Path) -> str | None:
    """That of the file's contents; None if there is no readable file."""
    try:
        if not path.is_file():
            return None
        with path.open("rb", buffering=0) as file:
            return hashlib.file_digest(file, _Hasher).hexdigest()
    except (OSError, ValueError):
        return None
