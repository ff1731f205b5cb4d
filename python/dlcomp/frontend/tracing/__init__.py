"""Models as Python functions: `jit`, `grad` and their arrays. See docs/functions.md."""
