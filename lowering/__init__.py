"""Passes that take the IR from one level to the next."""
