"""Kernels for NVIDIA's GPUs, and for the emulator. See docs/internals/gpu.md."""
