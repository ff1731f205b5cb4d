"""Rewrites within one level of the IR, and the machinery that runs passes.

Importing a module registers its passes; `registry.load_builtin_passes` imports them all.
"""
