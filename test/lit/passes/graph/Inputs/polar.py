import numpy as np

from dlcomp.extend import Composite, Tensor, TensorType, Trait, build, declare


@declare("example", Trait.PURE)
class Polar(Composite):
    x: Tensor
    y: Tensor
    is_squared: bool

    def infer(self) -> tuple[TensorType, TensorType]:
        return self.x.type, self.x.type

    def evaluate(self, x, y):
        return np.hypot(x, y) ** (1 + self.is_squared), np.arctan2(y, x)

    def decompose(self):
        square = self.x * self.x + self.y * self.y
        return square if self.is_squared else build.sqrt(square), build.atan2(self.y, self.x)
