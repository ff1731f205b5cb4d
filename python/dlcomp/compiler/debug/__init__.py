"""Finds the pass at fault: bisection of a wrong result, and reproducers of a crash."""
