"""Compiles an instrumented model, which times its kernels, and keeps the IR of each stage."""

import bisect
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from mlir import ir

from dlcomp.compiler.build import GENERATING, generate_code
from dlcomp.compiler.options import STAGES, Options, Progress
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.dialects.core import functions, walk
from dlcomp.explain.dataflow import graph_of_kernels, graph_of_nodes, nodes_of
from dlcomp.explain.findings import Call, CompileInfo, Lifetime, Node
from dlcomp.lowering.host.instrumentation import subjects
from dlcomp.lowering.memory.timeline import Timeline
from dlcomp.lowering.memory.views import is_buffer
from dlcomp.lowering.toolchain.tools import llvm_tool, run_tool
from dlcomp.passes.infra.pipeline import Step
from dlcomp.support.sources import Source


def compile_instrumented(
    source: Source, options: Options, path: Path, with_listings: bool, progress: Progress
) -> CompileInfo:
    """Writes the compiled model to `path`."""
    parts = {y: Pipeline.of(options, x, y) for x, y in pairwise(("import", *STAGES))}
    parts["vector"], parts["llvm"] = parts.pop("llvm").split("apply-schedules", after=True)
    module, compiled = Pipeline.of(options, end="import").lower(source, progress), CompileInfo()
    with module.context, ir.Location.unknown():
        compiled.before = graph_of_nodes(functions.entry(module.operation))
        for done, (stage, part) in enumerate(parts.items()):
            part.run(module, lambda name, _: progress(name, done / len(parts)))  # noqa: B023
            if stage == "dltensor":
                compiled.after = graph_of_kernels(functions.entry(module.operation))
            if stage == "memref":
                _read_plan(functions.entry(module.operation), compiled)
                Pipeline(options, [Step("note-kernels")]).run(module)
            if with_listings and stage == "dlgraph":
                graph_lines = list(_lines_with_nodes(functions.entry(module.operation)))
            elif with_listings:
                _list_functions(module, stage, compiled)
    progress(GENERATING, 1 - 1 / len(parts))
    unlinked = generate_code(module, options)
    if with_listings:
        _list_assembly(unlinked.objects[0], compiled)
        _list_graph_ops(graph_lines, compiled)
    unlinked.link_to(path)
    return compiled


def _read_plan(entry: ir.Operation, compiled: CompileInfo) -> None:
    calls, buffers = subjects(entry)
    compiled.calls = [Call(functions.callee_of(x), nodes_of(x.location)) for x in calls]
    timeline = Timeline(entry)
    times = [timeline.start[call] for call in calls]
    for view in buffers:
        depth = len(timeline.loops[view])
        spans = [timeline.span(user, depth) for user in _users(view.result)] or [view]
        first = bisect.bisect_left(times, min(timeline.start[span] for span in spans))
        last = bisect.bisect_right(times, max(timeline.end[span] for span in spans)) - 1
        shown = str(view.result.type).removeprefix("memref<").removesuffix(">")
        compiled.buffers.append(Lifetime(shown, min(first, last), max(first, last)))


def _users(buffer: ir.Value) -> Iterator[ir.Operation]:
    """Of the buffer, through its views and the branches that it comes out of."""
    for use in buffer.uses:
        user = use.owner.operation
        aliases = list(filter(is_buffer, user.results)) if len(user.regions) == 0 else []
        if user.name == "scf.yield" and user.parent.name == "scf.if":
            aliases = [user.parent.results[use.operand_number]]
        for alias in aliases:
            yield from _users(alias)
        if not aliases and user.name != "memref.dim":
            yield user


def _lines_with_nodes(entry: ir.Operation) -> Iterator[tuple[set[Node], str]]:
    state = ir.AsmState(entry)
    for operation in walk.nested(entry):
        if len(operation.regions) == 0 and (nodes := nodes_of(operation.location)):
            operation.print(state, file=(text := io.StringIO()))
            yield set(nodes), text.getvalue().strip()


def _list_graph_ops(lines: list[tuple[set[Node], str]], compiled: CompileInfo) -> None:
    """Kernels do not exist yet at that stage, so each gets the ops of its first call's nodes."""
    for kernel, call in {call.kernel: call for call in reversed(compiled.calls)}.items():
        text = "\n".join(line for nodes, line in lines if not nodes.isdisjoint(call.nodes))
        compiled.listings[kernel] = ({"dlgraph": text} if text else {}) | compiled.listings[kernel]


def _kernel_of(function: str) -> str:
    return re.sub(r"_task\d+$", "", function)


def _list_functions(module: ir.Module, stage: str, compiled: CompileInfo) -> None:
    known = {*map(functions.name_of, functions.kernels(module.operation)), *compiled.listings}
    texts = defaultdict(list)
    for member in walk.operations(module.body):
        if "sym_name" in member.attributes:
            texts[_kernel_of(functions.name_of(member))].append(member)
    for kernel in known.intersection(texts):
        listing = "\n".join(str(x.get_asm(use_local_scope=True)) for x in texts[kernel])
        compiled.listings.setdefault(kernel, {})[stage] = listing


def _list_assembly(code: bytes, compiled: CompileInfo) -> None:
    flags = ["-d", "--no-show-raw-insn", "--no-leading-addr", "--symbolize-operands", "-"]
    text = run_tool([llvm_tool("llvm-objdump"), *flags], code).decode(errors="replace")
    for piece in text.split("\n\n"):
        if (label := re.match(r"<(.+)>:", piece)) and _kernel_of(label[1]) in compiled.listings:
            stages = compiled.listings[_kernel_of(label[1])]
            stages["assembly"] = (
                stages.get("assembly", "") + re.sub(r"(?m)^ +\t", "\t", piece) + "\n"
            )
