"""Translates a script's Python into MLIR."""
