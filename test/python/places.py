"""Where the files are that tests read."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
BENCH, DOCS, EXAMPLES = ROOT / "bench", ROOT / "docs", ROOT / "examples"
LIT, RELEASED = ROOT / "test/lit", ROOT / "test/python/released"
