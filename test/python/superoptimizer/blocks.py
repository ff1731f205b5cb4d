"""Reads a block of MLIR as a snippet for the prover."""

from dlcomp.dialects.core import walk
from dlcomp.superoptimizer.ir.reading import Reader, refusal


def read_block(block, results):
    reader = Reader()
    for argument in block.arguments:
        reader.value(argument)
    for operation in walk.operations(block):
        if refusal(operation) is None:
            reader.read(operation)
    return reader.builder.finish([*map(reader.value, results)])
