"""Single nodes with random opsets, types, attributes and sizes, judged by other implementations."""
