"""Passes on the way to `dltensor`: algorithms, layouts and fusion."""
