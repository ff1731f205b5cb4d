"""A schedule as data, apart from any script: what is saved, replayed and sent to the compiler."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mlir import ir

from dlcomp.dialects.attributes import MODE, NAME, SCHEDULE
from dlcomp.dialects.core import current_context, walk
from dlcomp.dialects.io.files import parse_module
from dlcomp.errors import DlcompError
from dlcomp.lowering.schedule.steps import Step, fields_of, step_from, to_attribute
from dlcomp.lowering.script.variables import promote_variables

FORMAT, VERSION = "dlcomp.schedule", 1


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...] = ()
    intrinsics: Mapping[str, str] = field(default_factory=dict)
    """The printed module of each."""

    def attach(self, script: ir.Operation) -> None:
        """Schedules work on variables in memory. Without one, they can be values at once."""
        if not self.steps and not has_marked_loops(script):
            promote_variables(script)
            return
        script.attributes[SCHEDULE] = to_attribute([self.steps])
        for name in self.intrinsics:
            module = self.intrinsic(name)
            module.operation.clone(ip=ir.InsertionPoint.at_block_begin(walk.body(script)))

    def intrinsic(self, name: str) -> ir.Module:
        module = parse_module(self.intrinsics[name], current_context(), f"<intrinsic {name}>")
        module.operation.attributes[NAME] = ir.StringAttr.get(name)
        return module

    def text(self) -> str:
        """JSON, with a line for each step."""
        steps = ",".join(f"\n  {json.dumps(fields_of(step))}" for step in self.steps)
        head = json.dumps({"format": FORMAT, "version": VERSION, "intrinsics": self.intrinsics})
        return f'{head[:-1]}, "steps": [{steps}\n]}}\n'

    @staticmethod
    def read(path: Path) -> "Plan":
        try:
            saved = json.loads(path.read_bytes())
            if saved["format"] != FORMAT or not all(
                isinstance(x, str) for x in saved["intrinsics"].values()
            ):
                raise ValueError
            if saved["version"] > VERSION:
                raise DlcompError(
                    f"{path} is of version {saved['version']}, newer than {VERSION}",
                    "upgrade dlcomp",
                )
            return Plan(tuple(map(step_from, saved["steps"])), saved["intrinsics"])
        except OSError as error:
            raise DlcompError(f"cannot read {path}: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise DlcompError(f"{path} is no saved schedule, or is damaged") from None


def has_marked_loops(script: ir.Operation) -> bool:
    return any(MODE in loop.attributes for loop in walk.nested(script, "scf.for"))
