"""Joins small ONNX models into one, since a compile costs much the same for one node as for ten."""

from onnx import helper, numpy_helper

from interpreted import import_for


def merge(models, inputs):
    """One model and its inputs, from dicts of each by name. Its outputs are theirs, in order.

    Each model becomes a function, and so keeps its opsets. An input whose value would cause
    another compile becomes a constant.
    """
    graph, functions, fed = helper.make_graph([], "merged", [], []), [], {}
    for name, model in models.items():
        _, observations = import_for(model, inputs[name])
        fixed = {question.input for question, _ in observations if question.about == "value"}
        own = [value.name for value in model.graph.input]
        results = [value.name for value in model.graph.output]
        constants = [
            helper.make_node("Constant", [], [tensor.name], value=tensor)
            for tensor in model.graph.initializer
        ]
        body = [*constants, *model.graph.node]
        functions.append(helper.make_function("own", name, own, results, body, model.opset_import))
        outer = [[f"{name}.{inner}" for inner in names] for names in (own, results)]
        graph.node.append(helper.make_node(name, *outer, name=name, domain="own"))
        graph.output.extend(map(helper.make_empty_tensor_value_info, outer[1]))
        for declared, renamed in zip(model.graph.input, outer[0]):
            value = inputs[name][declared.name]
            if declared.name in fixed:
                graph.initializer.append(numpy_helper.from_array(value, renamed))
            else:
                graph.input.add(name=renamed, type=declared.type)
                fed[renamed] = value
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("own", 1)]
    return helper.make_model(graph, functions=functions, opset_imports=opsets), fed
