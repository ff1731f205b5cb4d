"""Language models: reading, compiling and running them. See docs/guides/llm.md."""

from dlcomp.llm.loading import load
from dlcomp.llm.model import LanguageModel
from dlcomp.llm.session import Session

__all__ = ["LanguageModel", "Session", "load"]
