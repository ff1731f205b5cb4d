"""Symbolic sizes, and the analyses of shapes and of value ranges."""
