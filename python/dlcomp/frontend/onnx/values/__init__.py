"""The values that nodes pass: tensors, sequences and optionals, and their use in control flow."""
