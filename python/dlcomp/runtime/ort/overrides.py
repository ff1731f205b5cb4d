"""What a session changes in its model before that is compiled."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from dlcomp.runtime.inputs import Array


@dataclass(frozen=True, repr=False)
class Overrides:
    initializers: Mapping[str, Array] = field(default_factory=dict)
    sizes: Mapping[str, int] = field(default_factory=dict)
    """Of the inputs' axes that have these names."""
    denoted_sizes: Mapping[str, int] = field(default_factory=dict)
    axis_names: Mapping[tuple[str, int], str] = field(default_factory=dict)
    """New ones, by input and axis, for axes that shared a name but not a size."""

    def __repr__(self) -> str:
        """Caches go by it."""
        contents = {
            name: (str(x.dtype), x.shape, hashlib.sha256(x.tobytes()).hexdigest())
            for name, x in self.initializers.items()
        }
        parts = contents, self.sizes, self.denoted_sizes, self.axis_names
        return f"Overrides{tuple(sorted(part.items()) for part in parts)}"
