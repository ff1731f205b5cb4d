"""Runs a GPU's kernels on the CPU, with checks."""
