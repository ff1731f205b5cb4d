"""Limits on models, far above what real ones need. Past them a model is refused at once."""

NEWEST_OPSET = 29

HIGHEST_RANK = 16
DEEPEST_NESTING = 24
"""Of subgraphs and function calls together."""
DEEPEST_LOOPS = 12
"""A body is read twice if a carried value changes its size, and so are the loops inside it."""
MOST_NODES = 1_000_000
"""With every function call expanded."""
LARGEST_SPARSE_TENSOR = 2**28
"""In elements, since sparse tensors are made dense."""
