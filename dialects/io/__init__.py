"""Modules as text, and the store of their weights."""
