"""Restates a node from before opset 7, so that the importer of that opset can take it.

onnx's version converter lacks many of these steps, and needs static shapes for others.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from onnx import TensorProto

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import require
from dlcomp.frontend.nn.arrays import lead
from dlcomp.frontend.onnx.values.kinds import Value

OLDEST_IMPORTED = 7

_HINTS = ("consumed_inputs", "output_sequence")
_TYPE_NUMBERS: dict[object, int] = dict(TensorProto.DataType.items())


def upgrade(
    operator: str, opset: int, inputs: Sequence[Value | None], stated: Mapping[str, Any]
) -> tuple[list[Value | None], dict[str, Any]]:
    """The inputs and the attributes that mean the same in opset 7."""
    inputs = list(inputs)
    attributes = {name: value for name, value in stated.items() if name not in _HINTS}
    require(attributes.pop("is_test", 1) != 0, "training is supported only from opset 12 on")
    broadcasts = attributes.pop("broadcast", None)
    match operator, inputs:
        case _, [Tensor() as a, Tensor() as b] if broadcasts is not None and "axis" in attributes:
            inputs[1] = lead(b, a.rank - build.axis_index(attributes.pop("axis"), a.rank))
        case "PRelu", [Tensor() as x, Tensor(rank=1) as slope]:
            inputs[1] = lead(slope, x.rank - 1)
        case "Cast", _ if attributes.get("to") in _TYPE_NUMBERS:
            attributes["to"] = _TYPE_NUMBERS[attributes["to"]]
        case "Concat", _:
            attributes.setdefault("axis", 1)
        case "LpPool" | "GlobalLpPool", _ if attributes.get("p") in range(2**8):
            attributes["p"] = int(attributes["p"])
        case "Pad", _ if "paddings" in attributes:
            attributes["pads"] = attributes.pop("paddings")
        case "Reshape", [_] if "shape" in attributes:
            inputs.append(build.constant(attributes.pop("shape"), INT64))
        case "Selu", _ if opset < 6:
            attributes = {"alpha": 1.6732, "gamma": 1.0507, **attributes}
        case "Upsample", _ if "scales" not in attributes:
            scales = (attributes.pop(f"{side}_scale", 1.0) for side in ("height", "width"))
            attributes["scales"] = (1.0, 1.0, *scales)
    return inputs, attributes
