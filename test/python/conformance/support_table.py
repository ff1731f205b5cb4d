"""Rewrites the tables of docs/reference/operators.md, from the importers and `passing.txt`."""

import textwrap
from pathlib import Path

from node_cases import DISPUTED, PASSING, cases_by_operator, listed
from onnx import defs

from dlcomp.frontend.onnx.limits import NEWEST_OPSET
from dlcomp.frontend.onnx.registry import importers
from dlcomp.frontend.onnx.survey import is_supported

PAGE = Path(__file__).parents[3] / "docs/reference/operators.md"
MARKER = "<!-- The rest is written by test/python/conformance/support_table.py. -->\n"


def paragraph(names):
    return textwrap.fill(", ".join(sorted(names)) + ".", 100) + "\n"


def tables():
    standard = {(schema.domain, schema.name) for schema in defs.get_all_schemas()}
    passing, disputed, cases = set(listed(PASSING)), set(listed(DISPUTED)), cases_by_operator()
    rows, refused = [], []
    for domain, operator in sorted(standard):
        name = f"{domain}.{operator}" if domain else operator
        if not is_supported(domain, operator, NEWEST_OPSET):
            refused.append(name)
            continue
        opsets = range(1, NEWEST_OPSET + 1)
        first = next(opset for opset in opsets if defs.has(operator, opset, domain))
        way = "importer" if (domain, operator) in importers() else "function body"
        names = set(cases.get((domain, operator), ()))
        tally = f"{len(names & passing)} of {len(names)}" if names else "none exist"
        if names & disputed:
            tally += f", {len(names & disputed)} disputed"
        rows.append(f"| {name} | {first} | {way} | {tally} |\n")

    def others(domain):
        return paragraph(name for own, name in importers().keys() - standard if own == domain)

    return "\n".join(
        [
            "\n## Standard operators\n",
            "| Operator | From opset | Through | Node cases passed |\n|---|---|---|---|\n"
            + "".join(rows),
            "## `com.microsoft`\n",
            others("com.microsoft"),
            "## Other operators of the default domain\n",
            others(""),
            "## Refused\n",
            paragraph(refused),
        ]
    )


def current_page():
    return PAGE.read_text().partition(MARKER)[0] + MARKER + tables()


if __name__ == "__main__":
    PAGE.write_text(current_page())
