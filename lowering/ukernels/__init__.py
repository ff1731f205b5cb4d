"""Kernels whose loop nests no schedule gives, generated whole from the op and the target."""
