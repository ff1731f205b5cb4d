"""Runs the IR without compiling it: in NumPy, or as Python in A-normal form or CPS."""
