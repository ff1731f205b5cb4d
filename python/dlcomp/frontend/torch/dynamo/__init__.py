"""`torch.compile(module, backend="dlcomp")`."""
