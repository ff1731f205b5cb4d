"""Elementwise math, reductions, linear algebra, Fourier transforms and random numbers."""
