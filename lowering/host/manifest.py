"""What a loader must know besides the code. It is kept as JSON in an attribute of the module."""

import json
from dataclasses import asdict, dataclass, field

from mlir import ir

from dlcomp.dialects.attributes import DEFAULT, DEFAULT_SHAPE, DTYPE, MANIFEST, STATE
from dlcomp.dialects.core import DYNAMIC, current_context, dtypes, functions
from dlcomp.errors import DlcompError
from dlcomp.runtime.program import FaultSite, TensorSpec


@dataclass(frozen=True)
class Port:
    name: str
    element_type: str
    shape: list[int | str | None]
    default: str | None
    default_shape: list[int]
    is_state: bool = False

    def spec(self) -> TensorSpec:
        dtype, value = dtypes.from_mlir(ir.Type.parse(self.element_type)), None
        if self.default is not None:
            value = current_context().weights[self.default].view(dtype).reshape(self.default_shape)
        return TensorSpec(self.name, dtype, tuple(self.shape), value, is_state=self.is_state)


def read_ports(entry: ir.Operation, group: str) -> list[Port]:
    """The arguments (`group` is "arg") or the results ("res")."""
    signature, ports = functions.type_of(entry), []
    for number, port_type in enumerate(signature.inputs if group == "arg" else signature.results):
        attributes = functions.port_attributes(entry, group, number)
        texts = {key: x.value for key, x in attributes.items() if isinstance(x, ir.StringAttr)}
        shape = ir.ShapedType(port_type).shape
        axes = zip(shape, functions.axis_names(entry, number, len(shape), group), strict=True)
        ports.append(
            Port(
                functions.port_name(entry, group, number),
                str(attributes.get(DTYPE, ir.ShapedType(port_type).element_type)),
                [(name or None) if size == DYNAMIC else size for size, name in axes],
                texts.get(DEFAULT),
                [*attributes.get(DEFAULT_SHAPE, ir.ShapedType(port_type).shape)],
                STATE in attributes,
            )
        )
    return ports


@dataclass
class Manifest:
    inputs: list[Port]
    outputs: list[Port]
    weights: dict[str, int] = field(default_factory=dict)
    """The offset of each key in the block of weights."""
    sites: list[FaultSite] = field(default_factory=list)
    entries: dict[str, list[list[Port]]] = field(default_factory=dict)
    """The inputs and the outputs of each entry but the main one."""

    def attach(self, module: ir.Operation) -> None:
        module.attributes[MANIFEST] = ir.StringAttr.get(json.dumps(asdict(self)))

    @staticmethod
    def of(module: ir.Operation) -> "Manifest":
        if MANIFEST not in module.attributes:
            raise DlcompError("the module has not been through the pass 'convert-to-runtime'")
        fields = json.loads(ir.StringAttr(module.attributes[MANIFEST]).value)
        return Manifest(
            [Port(**port) for port in fields["inputs"]],
            [Port(**port) for port in fields["outputs"]],
            fields["weights"],
            [FaultSite(**site) for site in fields["sites"]],
            {
                name: [[Port(**port) for port in side] for side in sides]
                for name, sides in fields.get("entries", {}).items()
            },
        )
