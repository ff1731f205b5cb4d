"""The functions of a module: the model's entry and the kernels, with their attributes."""

from collections.abc import Mapping, Sequence

from mlir import ir

from dlcomp.dialects.attributes import AXES, KERNEL, NAME, SCRIPT, STATE
from dlcomp.dialects.core import walk
from dlcomp.dialects.core.containers import OpSet
from dlcomp.errors import DlcompError

ENTRY = "main"
VERSION = "dlgraph.version"
CURRENT_VERSION = 1


def strings(values: Sequence[str]) -> ir.ArrayAttr:
    return ir.ArrayAttr.get([ir.StringAttr.get(value) for value in values])


def read_strings(attribute: ir.Attribute) -> list[str]:
    return [ir.StringAttr(entry).value for entry in ir.ArrayAttr(attribute)]


def name_of(function: ir.Operation) -> str:
    return str(ir.StringAttr(function.attributes["sym_name"]).value)


def type_of(function: ir.Operation) -> ir.FunctionType:
    return ir.FunctionType(ir.TypeAttr(function.attributes["function_type"]).value)


def set_type(function: ir.Operation, inputs: Sequence[ir.Type], results: Sequence[ir.Type]) -> None:
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, results))


def create(name: str, inputs: Sequence[ir.Type], *, private: bool = False) -> ir.Operation:
    """Inserts a function with an empty body, to be ended by `finish`."""
    function = ir.Operation.create("func.func", regions=1)
    function.attributes["sym_name"] = ir.StringAttr.get(name)
    if private:
        function.attributes["sym_visibility"] = ir.StringAttr.get("private")
    set_type(function, inputs, [])
    function.regions[0].blocks.append(*inputs)
    return function


def declare(
    module: ir.Operation, name: str, inputs: Sequence[ir.Type], results: Sequence[ir.Type] = ()
) -> ir.Operation:
    """Adds a function without a body, at the top."""
    top = ir.InsertionPoint.at_block_begin(walk.body(module))
    declaration = ir.Operation.create("func.func", regions=1, ip=top)
    declaration.attributes["sym_name"] = ir.StringAttr.get(name)
    declaration.attributes["sym_visibility"] = ir.StringAttr.get("private")
    set_type(declaration, inputs, results)
    return declaration


def finish(function: ir.Operation, results: Sequence[ir.Value]) -> None:
    ir.Operation.create("func.return", operands=results, ip=ir.InsertionPoint(walk.body(function)))
    set_type(function, type_of(function).inputs, [result.type for result in results])


def is_finished(function: ir.Operation) -> bool:
    body = walk.body(function)
    return len(body.operations) > 0 and walk.terminator(body).name == "func.return"


def call(
    callee: str, operands: Sequence[ir.Value], results: Sequence[ir.Type] = ()
) -> ir.Operation:
    attributes = {"callee": ir.FlatSymbolRefAttr.get(callee)}
    return ir.Operation.create("func.call", results, operands, attributes)


def port_attributes(function: ir.Operation, group: str, number: int) -> dict[str, ir.Attribute]:
    """The attributes of one argument (`group` is "arg") or result ("res")."""
    if f"{group}_attrs" not in function.attributes:
        return {}
    entries = ir.DictAttr(ir.ArrayAttr(function.attributes[f"{group}_attrs"])[number])
    return {entries[i].name: entries[i].attr for i in range(len(entries))}


def set_port_attributes(
    function: ir.Operation, group: str, ports: Sequence[Mapping[str, ir.Attribute]]
) -> None:
    entries = [ir.DictAttr.get(dict(attributes)) for attributes in ports]
    function.attributes[f"{group}_attrs"] = ir.ArrayAttr.get(entries)


def port_name(function: ir.Operation, group: str, number: int) -> str:
    name = port_attributes(function, group, number).get(NAME)
    unnamed = f"{'input' if group == 'arg' else 'output'}{number}"
    return str(name.value) if isinstance(name, ir.StringAttr) else unnamed


def mark_state(function: ir.Operation, results: Mapping[int, int]) -> None:
    """`results` has, for the number of an argument, that of the result which replaces it."""
    ports = [port_attributes(function, "arg", n) for n in range(len(type_of(function).inputs))]
    for number, result in results.items():
        ports[number][STATE] = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), result)
    set_port_attributes(function, "arg", ports)


def axis_names(function: ir.Operation, number: int, rank: int, group: str = "arg") -> list[str]:
    """The caller gives the rank, since the bindings list all of a signature to give one type."""
    names = port_attributes(function, group, number).get(AXES)
    if names is None:
        return [""] * rank
    is_list = isinstance(names, ir.ArrayAttr) and len(names) == rank
    if not is_list or not all(isinstance(name, ir.StringAttr) for name in ir.ArrayAttr(names)):
        raise DlcompError(f"{AXES} must list {rank} strings, not {names}")
    return read_strings(names)


def definitions(root: ir.Operation) -> list[ir.Operation]:
    """The functions with a body in `root`, which may be one itself."""
    if root.name == "func.func":
        return [root] if len(root.regions[0].blocks) > 0 else []
    members = (member for block in walk.blocks(root) for member in walk.operations(block))
    return [function for member in members for function in definitions(member)]


def kernels(root: ir.Operation) -> list[ir.Operation]:
    return [function for function in definitions(root) if KERNEL in function.attributes]


def hosts(root: ir.Operation) -> list[ir.Operation]:
    return [x for x in definitions(root) if KERNEL not in x.attributes and not is_script(x)]


def is_script(operation: ir.Operation) -> bool:
    return operation.name == "func.func" and SCRIPT in operation.attributes


def scripts(root: ir.Operation) -> list[ir.Operation]:
    return list(filter(is_script, definitions(root)))


def outside_scripts(root: ir.Operation, *names: str) -> list[ir.Operation]:
    """As `walk.nested`, for a pass over a model. It sees a script only if that is `root`."""
    found = walk.nested(root, *names)
    sealed = OpSet(x for script in scripts(root) if script != root for x in walk.nested(script))
    return [x for x in found if x not in sealed] if sealed else found


def callee_of(call: ir.Operation) -> str:
    return str(ir.FlatSymbolRefAttr(call.attributes["callee"]).value)


def is_kernel_call(operation: ir.Operation) -> bool:
    return operation.name == "func.call" and KERNEL in operation.attributes


def entry(module: ir.Operation) -> ir.Operation:
    """The function that is the model: `@main`, or else the only one that is no kernel."""
    candidates = hosts(module)
    named = [function for function in candidates if name_of(function) == ENTRY]
    if len(named or candidates) != 1:
        raise DlcompError(f"the module must have a function @{ENTRY}")
    return (named or candidates)[0]
