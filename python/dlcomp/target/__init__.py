"""Targets as data: their names, features, register tiles and micro-kernels."""
