"""Passes on `dlgraph`: simplification, folding and recognition, for any layout."""
