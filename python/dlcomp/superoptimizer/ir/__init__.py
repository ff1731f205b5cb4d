"""Straight-line integer code: reading and writing it, its semantics, and the prover."""
