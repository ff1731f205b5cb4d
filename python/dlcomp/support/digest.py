"""Names for contents, which weights and cache entries go by. Imports neither MLIR nor onnx."""

import hashlib
from pathlib import Path

from blake3 import blake3  # as safe as SHA-256, and up to ten times as fast

_CHUNK = 1 << 16


def digest(content: bytes | memoryview) -> str:
    return blake3(content).hexdigest()


def file_digest(path: Path) -> str | None:
    """That of the file's contents; None if there is no readable file."""
    try:
        if not path.is_file():
            return None
        hasher = blake3()
        with path.open("rb", buffering=0) as file:
            while chunk := file.read(_CHUNK):
                hasher.update(chunk)
        return hasher.hexdigest()
    except (OSError, ValueError):
        return None


def short_key(title: str, content: str) -> str:
    """Names a kernel, a script or an op. Tuning logs store these, so they may not change."""
    return f"{title}_{hashlib.sha256(content.encode()).hexdigest()[:12]}"
