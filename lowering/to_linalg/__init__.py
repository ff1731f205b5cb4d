"""From `dltensor` to `linalg`: a rule for one element of each op's result."""
