"""Values that an importer needs at compile time, because they decide a rank or name axes.

If such a value comes from the model's inputs, the error says from which, and the model is compiled
when it is called. So use these, and not `build.known` or `build.to_sizes` and an error of your own.
"""

from dlcomp.dialects import build, sizes
from dlcomp.dialects.dtypes import Array
from dlcomp.dialects.fields import Ints
from dlcomp.dialects.sizes import Size
from dlcomp.dialects.tensor import Tensor
from dlcomp.errors import DlcompError


def static_size(size: Size, what: str) -> int:
    if isinstance(size, int):
        return size
    raise DlcompError(f"{what} must be known at compile time")


def static_value(tensor: Tensor, what: str) -> Array:
    if (value := build.known(tensor)) is not None:
        return value
    raise DlcompError(f"{what} must be known at compile time")


def static_ints(values: Tensor | Ints, what: str) -> Ints:
    """Takes an attribute too, as many became inputs in later opsets."""
    if isinstance(values, Tensor):
        if sizes.product(values.shape) == 0:
            return ()
        return tuple(int(value) for value in static_value(values, what).flat)
    return values


def size_list(values: Tensor | Ints, what: str) -> list[Size]:
    """A list of integers whose length is needed at compile time, but not its entries."""
    if isinstance(values, Tensor):
        static_size(sizes.product(values.shape), f"the length of {what}")
        return build.to_sizes(values)
    return list(values)
