"""What happens around each pass: dumps of the IR, timing and statistics, as in `mlir-opt`."""

import json
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from mlir import ir

from dlcomp.cli.opt.arguments import Arguments
from dlcomp.dialects.core import walk
from dlcomp.errors import DlcompError
from dlcomp.passes.infra.pipeline import Step
from dlcomp.passes.infra.registry import PASSES
from dlcomp.support.atomic import blaming

_RULE = f"==={'-' * 73}==="


def printed(root: ir.Operation, arguments: Arguments) -> str:
    text = root.get_asm(
        large_elements_limit=arguments.mlir_elide_elementsattrs_if_larger,
        large_resource_limit=arguments.mlir_elide_resource_strings_if_larger,
        enable_debug_info=arguments.mlir_print_debuginfo,
        pretty_debug_info=arguments.mlir_pretty_debuginfo,
        print_generic_op_form=arguments.mlir_print_op_generic,
        use_local_scope=arguments.mlir_print_local_scope or root.parent is not None,
        use_name_loc_as_prefix=arguments.mlir_use_nameloc_as_prefix,
        skip_regions=arguments.mlir_print_skip_regions,
    )
    return str(text).rstrip("\n") + "\n"


def _report(title: str, *lines: str) -> None:
    heading = f"... {title} report ...".center(len(_RULE)).rstrip()
    print(_RULE, heading, _RULE, *lines, sep="\n", file=sys.stderr)


class Dumps:
    def __init__(self, arguments: Arguments) -> None:
        self.arguments, self.numbers = arguments, count()

    @contextmanager
    def around(self, step: Step, root: ir.Operation) -> Iterator[None]:
        given = self.arguments
        if given.mlir_print_ir_before_all or step.name in given.mlir_print_ir_before:
            self._dump(f"Before {step}", step, root)
        before = str(root) if given.mlir_print_ir_after_change else None
        is_wanted = given.mlir_print_ir_after_all or step.name in given.mlir_print_ir_after
        try:
            yield
        except DlcompError:
            if is_wanted or given.mlir_print_ir_after_failure:
                self._dump(f"After {step} Failed", step, root)
            raise
        if (
            is_wanted
            and not given.mlir_print_ir_after_failure
            and (not before or before != str(root))
        ):
            self._dump(f"After {step}", step, root)

    def _dump(self, title: str, step: Step, root: ir.Operation) -> None:
        if self.arguments.mlir_print_ir_module_scope:
            *_, root = walk.ancestors(root)
        text = f"// -----// IR Dump {title} //----- //\n{printed(root, self.arguments)}"
        if (folder := self.arguments.mlir_print_ir_tree_dir) is None:
            print(text, file=sys.stderr)
            return
        for scope in reversed([*walk.ancestors(root)]):
            name = dict(scope.attributes.items()).get("sym_name")
            symbol = name.value.replace("/", "_") if name else "no-symbol-name"
            folder = f"{folder}/{scope.name.replace('.', '_')}_{symbol}"
        with blaming(path := Path(folder, f"{next(self.numbers)}_{step.name}.mlir")):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")


@contextmanager
def statistics(step: Step, root: ir.Operation) -> Iterator[None]:
    """Upstream's passes report their own."""
    before = len(walk.nested(root))
    yield
    if step.name in PASSES:
        counts = {"before": before, "after": len(walk.nested(root))}
        lines = (f"  (S) {n} ops-{when} - Number of ops {when} it" for when, n in counts.items())
        _report("Pass statistics", step.name, *lines, "")


class Timer:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def timing(self, label: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[label] += time.perf_counter() - start

    def report(self, arguments: Arguments) -> None:
        rows, total = [*self.seconds.items()], sum(self.seconds.values())
        if arguments.mlir_timing_display == "list":
            rows.sort(key=lambda row: -row[1])
        shares = [(x, y, 100 * y / (total or 1)) for x, y in (*rows, ("Total", total))]
        if arguments.mlir_output_format == "json":
            entries = [{"wall": {"duration": y, "percentage": z}, "name": x} for x, y, z in shares]
            print(json.dumps(entries, indent=1), file=sys.stderr)
            return
        head = f"  Total Execution Time: {total:.4f} seconds\n\n  ----Wall Time----  ----Name----"
        _report("Execution time", head, *(f"  {y:8.4f} ({z:5.1f}%)  {x}" for x, y, z in shares))
