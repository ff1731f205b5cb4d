"""`vmap`: makes the ops for one example work on a batch, which is the first axis."""
