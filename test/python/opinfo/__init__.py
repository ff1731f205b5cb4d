"""PyTorch's own samples of its operators, compiled and set against eager mode."""
