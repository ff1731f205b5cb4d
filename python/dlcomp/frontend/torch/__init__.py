"""PyTorch's programs: graphs of ATen operators, imported into `dlgraph`."""
