"""The model's entry on the host, and its calls of the C runtime."""
