"""Each importer takes what onnx's schema of its operator allows, in every opset."""

import inspect

import numpy as np
import pytest
from onnx import AttributeProto, defs, helper

from dlcomp.frontend.onnx import legacy, limits
from dlcomp.frontend.onnx.registry import find_importer, importers


def versions(domain, operator):
    """Each distinct pair of a schema and the importer that stands for it."""
    oldest = 1 if domain else legacy.OLDEST_IMPORTED
    pairs = {}
    for opset in range(oldest, limits.NEWEST_OPSET + 1):
        if defs.has(operator, opset, domain):
            schema = defs.get_schema(operator, opset, domain)
            pairs[schema.since_version, find_importer(domain, operator, opset)] = schema
    return [(schema, importer) for (_, importer), schema in pairs.items()]


def is_same(default, stated):
    if isinstance(default, np.dtype):
        return helper.np_dtype_to_tensor_dtype(default) == stated
    if isinstance(stated, bytes):
        return default == stated.decode()
    return default == (
        tuple(stated) if isinstance(stated, list) else pytest.approx(stated, 1e-6, 0)
    )


def differences(schema, importer):
    if importer is None:
        yield "there is no importer"
        return
    parameters = inspect.signature(importer.function).parameters.values()
    inputs = [p for p in parameters if p.kind is not p.KEYWORD_ONLY]
    if len(inputs) < len(schema.inputs) and inputs[-1].kind is not inputs[-1].VAR_POSITIONAL:
        yield f"input {len(inputs)} is not taken"
    for formal, given in zip(schema.inputs, inputs):
        if formal.option == formal.option.Optional and "None" not in str(given.annotation):
            yield f"input {formal.name} is required"
    for name, attribute in schema.attributes.items():
        if name not in importer.attributes:
            yield f"attribute {name} is not taken"
        elif (default := importer.attributes[name].default) is inspect.Parameter.empty:
            if not attribute.required:
                yield f"attribute {name} is required"
        # An importer whose default is empty works it out from the other attributes.
        elif attribute.default_value.type != AttributeProto.UNDEFINED and default not in (None, ()):
            stated = helper.get_attribute_value(attribute.default_value)
            if not is_same(default, stated):
                yield f"attribute {name} defaults to {default}, not to {stated}"


def test_importers_fit_their_schemas():
    found = [
        f"{operator}-{schema.since_version}: {difference}"
        for domain, operator in importers()
        for schema, importer in versions(domain, operator)
        for difference in differences(schema, importer)
    ]
    assert found == []
