"""Operators that create, reshape, slice and index tensors."""
