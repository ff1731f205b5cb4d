"""The graph of imports. Its layers are import-linter's to check; see pyproject.toml."""

import operator
import pickle
import subprocess
import sys
from graphlib import TopologicalSorter

import grimp

import dlcomp


def test_no_modules_import_each_other():
    """Imports inside functions count. A `CycleError` lists the modules."""
    graph = grimp.build_graph("dlcomp", exclude_type_checking_imports=True, cache_dir=None)
    assert {"dlcomp.ops.layers", "dlcomp.dialects.dlgraph.build"} <= graph.modules
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    TopologicalSorter(imports).prepare()


def test_arrays_have_operators_without_an_import_of_ops_or_onnx():
    program = """
import sys, dlcomp, numpy as np
assert dlcomp.grad(lambda x: (x[1:] * 3).sum())(np.ones(2, np.float32)).tolist() == [0, 3]
assert "onnx" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_arrays_have_operators_in_a_function_that_was_unpickled():
    program = "import pickle, sys; assert pickle.load(sys.stdin.buffer)(2.0) == -2"
    sent = pickle.dumps(dlcomp.jit(operator.neg))
    subprocess.run([sys.executable, "-c", program], input=sent, check=True)
