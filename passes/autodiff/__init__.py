"""Reverse-mode differentiation of `dlgraph`. See docs/functions.md."""
