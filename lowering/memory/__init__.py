"""Memory planning: decides where each buffer of a bufferized model lies. See docs/memory.md."""
