"""Run this to rewrite the listings of docs/internals/architecture.md, from that page's model."""

import contextlib
import io
import re
import textwrap

import dlcomp
from dlcomp.lowering.toolchain.object_code import machine_code
from dlcomp.target.cpu import find_target
from places import DOCS
from programs import run, script

PAGE = DOCS / "internals/architecture.md"
TARGET = "x86-64-v3"
LISTING = re.compile(r"(?s)(<!-- listing: (\w+) -->\n```\w+\n).*?(?=```)")
TRIMS = {
    r"(?m)^(module .*|}|  memref\.global .*)\n": "",
    r"(?m)^  ": "",
    r"_[0-9a-f]{12}(?![0-9a-f])": "",
    r"[0-9a-f]{32}\w*": "…",
    r" (attributes )?\{(dlcomp\.(name|role|dtype|kernel)|bufferization|sym_vis)[^}]*\}": "",
    r'(?m)^( *%\d+ = "dl.*) : \(.*\) -> ': r"\1 : ",
    r"(?<=\d) : i64": "",
    r"0\.000000e\+00": "0.0",
}


def trimmed(module):
    text = re.sub(r", dlcomp\.schedule = \[\[.*\]\]", "", str(module))
    for pattern, replacement in TRIMS.items():
        text = re.sub(pattern, replacement, text)
    return text.strip("\n") + "\n"


def function(text, name):
    return re.search(rf"(?ms)^func\.func [^\n]*@{name}.*?^}}\n", text)[0]


def only(text, pattern):
    return "".join(line for line in text.splitlines(True) if re.search(pattern, line))


def elided(text, start, end):
    """Without the lines after the first that has `start`, until the next that has `end`."""
    lines = text.splitlines(True)
    first = next(n for n, x in enumerate(lines) if re.search(start, x)) + 1
    last = next(n for n, x in enumerate(lines) if n > first and re.search(end, x))
    return "".join([*lines[:first], re.match(" *", lines[first])[0] + "...\n", *lines[last:]])


def linalg(text):
    kernel = re.sub(
        r"(?m)^( *)(.*generic.*\}) (ins.*) attrs = +", r"\1\2\n\1    \3\n\1    attrs = ", text
    )
    return only(text, "^#map") + function(kernel, "contract")


def micro_kernel(text):
    text = only(
        function(text, "contract"),
        r"^\}|^(?!.*(: index$|reinterpret_cast %|arith\.(const|index)|freeze))",
    )
    text = re.sub(r"(iter_args\(.*?,).*", r"\1 ...) -> (vector<8xf32>, ...) {", text)
    text = text.replace("%reinterpret_cast", "%flat")
    fourth = re.findall(r"(%\d+) = vector\.fma", text)[3]
    return elided(elided(text, f"{fourth} = ", r"^    \}"), r"vector\.store", r"^  \}")


def inner_loop(module):
    text = machine_code(module, find_target(TARGET), "asm").decode()
    text = re.sub(r"\s*#.*", "", text.partition("Inner Loop Header: Depth=2\n")[2]).expandtabs(8)
    return textwrap.dedent("".join(text.splitlines(True)[:8])) + "...\n"


def listings(model):
    stages = ["dlgraph", "dltensor", "linalg", "memref", "llvm"]
    modules = {stage: dlcomp.lower(model, stage, target=TARGET) for stage in stages}
    texts = {stage: trimmed(module) for stage, module in modules.items()}
    memref = str(modules["memref"])
    vectors = run(script("dlcomp-opt"), f"--apply-schedules=target={TARGET}", input=memref)
    steps = re.findall(r"\{[^{}]*\bdo = [^{}]*\}", memref)
    calls = only(texts["llvm"], r"llvm\.func .*\{$|llvm\.call|^\}")
    return {
        "dlgraph": texts["dlgraph"],
        "dltensor": texts["dltensor"],
        "linalg": linalg(texts["linalg"]),
        "memref": function(texts["memref"], "main"),
        "schedule": "".join(f"{step}\n" for step in steps).replace(" : i64", ""),
        "vector": micro_kernel(trimmed(vectors)),
        "llvm": re.sub(r" : \(.*", "", calls).replace("{\n}", "{ ... }"),
        "assembly": inner_loop(modules["llvm"]),
    }


def page():
    text, names = PAGE.read_text(), {}
    with contextlib.redirect_stdout(io.StringIO()):
        exec(re.search(r"(?s)```python\n(.*?)```", text)[1], names)
    current = listings(names["model"])
    assert [match[2] for match in LISTING.finditer(text)] == list(current)
    return LISTING.sub(lambda match: match[1] + current[match[2]], text)


if __name__ == "__main__":
    PAGE.write_text(page())
