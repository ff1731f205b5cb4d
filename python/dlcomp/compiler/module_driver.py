"""Compiles a module that this process has built, from a Python function or a script."""

from mlir import ir

from dlcomp.compiler import driver
from dlcomp.compiler.modules import printed
from dlcomp.compiler.options import Options
from dlcomp.runtime.arguments import check_choice, check_threads
from dlcomp.runtime.model import Model


def compile_module(module: ir.Module, options: Options, threads: int | None, cache: bool) -> Model:
    threads = check_threads(threads)
    check_choice("cache", cache, [True, False])
    return Model(driver.compile_source(printed(module), options, cache=cache), threads)
