"""Where dlcomp keeps what it need not compute again."""

import os
from pathlib import Path

import platformdirs


def cache_folder(part: str = "models") -> Path:
    root = os.environ.get("DLCOMP_CACHE_DIR") or platformdirs.user_cache_dir("dlcomp")
    return Path(root, part)
