"""The way of a kernel script from its call in a model to the runtime, apart from its schedule."""
