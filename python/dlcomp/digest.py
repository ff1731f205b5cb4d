"""Names for contents, which weights and cache entries go by. Imports neither MLIR nor onnx."""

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
    """As kernels are named."""
    return f"{title}_{digest(content.encode())[:12]}"
