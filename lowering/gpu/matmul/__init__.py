"""Matmuls and convolutions: both operands go through shared memory, tile by tile."""
