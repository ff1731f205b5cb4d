"""Layers and array functions on `dlgraph`, which every frontend builds with."""
