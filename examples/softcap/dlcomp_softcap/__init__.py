"""A plugin for `cap * tanh(x / cap)`. Importing a module registers what it defines."""

from dlcomp_softcap import importers, ops, passes

__all__ = ["importers", "ops", "passes"]
