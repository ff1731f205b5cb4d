"""`torch.compile(module, backend="dlcomp")`, for inference."""
