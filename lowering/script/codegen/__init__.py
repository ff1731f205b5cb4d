"""Generates a CPU's loops, vectors and tasks from a scheduled script."""
