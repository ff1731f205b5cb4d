"""Reverse-mode differentiation of `dlgraph`. See docs/guides/functions.md."""
