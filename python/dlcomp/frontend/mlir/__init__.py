"""Reads the dialects of upstream MLIR, as other tools write them, into `dlgraph`."""
