"""The ranges of sizes that a model is right for. ONNX cannot state them, so its metadata does."""

import json
from collections.abc import Mapping, Sequence

from onnx import GraphProto, ValueInfoProto

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.frontend.onnx.values.kinds import Value

KEY = "dlcomp.size_ranges"
"""On an input: in JSON, the least and the greatest size of each axis."""


def check_size_ranges(graph: GraphProto, inputs: Mapping[str, Value]) -> None:
    for declared in graph.input:
        if not isinstance(tensor := inputs.get(declared.name), Tensor):
            continue
        for axis, (size, (least, greatest)) in enumerate(zip(tensor.shape, _ranges(declared))):
            build.check(
                sizes.less_equal(least, size) * sizes.less_equal(size, greatest),
                f"axis {axis} of input '{declared.name}' has size {{}}, "
                f"but the program was exported for sizes from {least} to {greatest}",
                size,
            )


def _ranges(declared: ValueInfoProto) -> Sequence[Sequence[int]]:
    return next((json.loads(x.value) for x in declared.metadata_props if x.key == KEY), ())
