"""Models as Python functions: `jit`, `grad` and their arrays. See docs/guides/functions.md."""
