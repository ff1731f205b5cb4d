"""Functions of the IR as runnable Python: in A-normal form, or with continuations."""
