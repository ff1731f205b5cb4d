import numpy as np

from dlcomp.extend import Array, Composite, Tensor, TensorType, Trait, build, declare


@declare("example", Trait.PURE | Trait.ELEMENTWISE)
class Softcap(Composite):
    """Squeezes each element into the range from `-cap` to `cap`."""

    input: Tensor
    cap: float

    def infer(self) -> TensorType:
        self.require(self.input.dtype.kind == "f", f"not defined on {self.input.dtype}")
        self.require(self.cap > 0, f"cap must be positive, not {self.cap}")
        return self.input.type

    def evaluate(self, input: Array) -> Array:
        return np.asarray(self.cap * np.tanh(input / self.cap), input.dtype)

    def decompose(self) -> Tensor:
        return build.tanh(self.input / self.cap) * self.cap
