"""Memory planning: where each buffer of a bufferized model lies. See docs/internals/memory.md."""
