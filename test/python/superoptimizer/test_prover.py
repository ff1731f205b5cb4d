"""The prover knows MLIR's meaning."""

import ctypes
import re
from itertools import product
from random import Random

import pytest
from blocks import read_block
from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.core.context import Context
from dlcomp.lowering.toolchain import object_code
from dlcomp.lowering.toolchain.linker import link
from dlcomp.passes.infra.pipeline import parse_pipeline, run_pipeline
from dlcomp.runtime import host
from dlcomp.runtime.loader import load_library
from dlcomp.superoptimizer import costs
from dlcomp.superoptimizer.ir.prover import Proof, evaluate, prove
from dlcomp.superoptimizer.mcmc.cases import first_cases
from dlcomp.target.cpu import find_target


def snippet(body, t="i32"):
    """Of %x, %y and the flag %c. The last line is the result, and `#3` is a constant."""
    numbers = sorted(set(re.findall(r"#(-?\d+)", body)))
    lines = [f"%n{n} = arith.constant {n} : {t}" for n in numbers]
    lines += [f"%{n} = arith.{x.strip()} : {t}" for n, x in enumerate(body.split(";"))]
    text = "\n".join(lines).replace("#", "%n") + f"\nreturn %{body.count(';')} : {t}"
    with Context():
        module = ir.Module.parse(f"func.func @f(%x: {t}, %y: {t}, %c: i1) -> {t} {{ {text} }}")
        block = walk.body(module.body.operations[0].operation)
        return read_block(block, walk.terminator(block).operands)


def verdict(original, rewrite, t="i32", seconds=20):
    proof = prove(snippet(original, t), snippet(rewrite, t), seconds)
    return "proved" if proof.holds else "refuted" if proof.counterexample else "unproved"


def test_a_rewrite_that_is_wrong_on_one_input_of_all_is_refuted_by_that_input():
    rewrite = "addi %x, #1; muli %x, #-1640531535; cmpi eq, %1, #305419896; select %2, #7, %0"
    proof = prove(snippet("addi %x, #1"), snippet(rewrite), 20)
    assert not proof.holds
    assert proof.counterexample[0] == 305419896 * pow(2**32 - 1640531535, -1, 2**32) % 2**32


@pytest.mark.parametrize(
    ("original", "rewrite", "expected"),
    [
        ("shli %x, %y", "andi %y, #31; shli %x, %0", "proved"),
        ("andi %y, #31; shli %x, %0", "shli %x, %y", "refuted"),
        ("addi %x, %y overflow<nsw>", "addi %x, %y", "proved"),
        ("addi %x, %y", "addi %x, %y overflow<nuw>", "refuted"),
        ("shli %x, #1 overflow<nsw>; shrsi %0, #1", "addi %x, #0", "proved"),
        ("shli %x, #1; shrsi %0, #1", "addi %x, #0", "refuted"),
        ("shrui %x, #1 exact; shli %0, #1", "addi %x, #0", "proved"),
        ("divui %x, %x", "ori #1, #1", "proved"),
        ("ori #1, #1", "divui %x, %x", "refuted"),
        ("subi #0, %x", "divsi %x, #-1", "refuted"),
        ("divsi %x, #2", "shrsi %x, #1", "refuted"),
        ("floordivsi %x, #2", "shrsi %x, #1", "proved"),
        # Only a poison input tells these apart.
        ("ori %x, %x", "xori %x, %y; xori %0, %y", "unproved"),
        ("select %c, %x, #0", "select %c, #-1, #0; andi %x, %0", "unproved"),
        ("select %c, #-1, #0; andi %x, %0", "select %c, %x, #0", "proved"),
    ],
)
def test_poison_and_division(original, rewrite, expected):
    assert verdict(original, rewrite) == expected


def test_wide_products_are_abstracted_only_soundly():
    halves = "andi %x, #4294967295; shrui %x, #32; andi %y, #4294967295; shrui %y, #32;"
    halves += "muli %0, %2; muli %1, %2; muli %3, %0; addi %5, %6; shli %7, #32; addi %4, %8"
    assert verdict(halves, "muli %y, %x", "i64", seconds=8) == "proved"
    assert verdict(halves.replace("%5, %6", "%5, %5"), "muli %y, %x", "i64") == "refuted"


def test_there_are_cases_where_uniform_inputs_give_only_poison():
    assert first_cases(snippet("shli %x, %y"), Random(0), is_uniform=True)


@pytest.mark.parametrize("counts_work", ["1", ""])
def test_a_timeout_is_no_proof(counts_work, monkeypatch):
    """At 64 bits, `hard` is beyond the solver in any time."""
    product = "muli %x, %y; muli %0, %y; muli %x, %x; muli %2, %y; addi %1, %3"
    hard = (
        "ori %x, %y; andi %x, %y; muli %0, %1; subi %0, %x; subi %0, %y; muli %3, %4; addi %2, %5"
    )
    with monkeypatch.context() as patch:
        patch.setenv("DLCOMP_SUPEROPT_COUNTS_WORK", counts_work)
        assert prove(snippet("muli %x, %y", "i64"), snippet(hard, "i64"), 0.001) == Proof()
    assert verdict("muli %x, %y", hard, "i8") == "proved"
    assert verdict("muli %x, %y", product, "i64") == "refuted"


BINARY = "addi subi muli andi ori xori shli shrui shrsi minsi maxsi minui maxui divui divsi remui"
BINARY += " remsi ceildivui ceildivsi floordivsi"


@pytest.mark.parametrize("width", [8, 64])
def test_each_op_means_what_llvm_computes(width):
    t = f"i{width}"
    bodies = [f"%r = arith.{name} %x, %y : {t}" for name in BINARY.split()]
    bodies += [f"%r = math.{name} %x : {t}" for name in ("absi", "ctpop", "ctlz", "cttz")]
    bodies += [f"%l, %r = arith.mul{x}i_extended %x, %y : {t}" for x in "su"]
    flags = [
        f"%c = arith.cmpi {x}{y}, %x, %y : {t}" for x in "su" for y in ("lt", "le", "gt", "ge")
    ]
    flags.append(f"%s, %c = arith.addui_extended %x, %y : {t}, i1")
    bodies += [f"{x}\n%r = arith.extsi %c : i1 to {t}" for x in flags]
    text = "\n".join(
        f"func.func @f{n}(%x: {t}, %y: {t}) -> {t} {{ {body}\nreturn %r : {t} }}"
        for n, body in enumerate(bodies)
    )
    with Context():
        module = ir.Module.parse(text)
        blocks = [walk.body(x) for x in functions.definitions(module.operation)]
        snippets = [read_block(x, walk.terminator(x).operands) for x in blocks]
        passes = "arith-expand,convert-math-to-llvm,convert-to-llvm,reconcile-unrealized-casts"
        run_pipeline(module.operation, parse_pipeline(passes))
        codes = [object_code.machine_code(module, find_target("host"))]
        codes.append(
            costs.compile_functions(snippets, (), "host", "obj")
        )  # as they are written back
    libraries = [load_library(link(x, machine=host.machine()), ctypes.CDLL) for x in codes]
    top, random = 2**width, Random(0)
    values = [0, 1, 3, width - 1, top // 2, top - 1, top - 7, random.getrandbits(width)]
    cases = list(product(values, values))
    for number, each in enumerate(snippets):
        defined = [
            (x, y[0]) for x, y in zip(cases, evaluate(each, cases)) if y and y[0] is not None
        ]
        assert len(defined) >= 32
        for library, (case, expected) in product(libraries, defined):
            function = library[f"f{number}"]
            function.restype = ctypes.c_uint64
            assert function(*map(ctypes.c_uint64, case)) % top == expected, (bodies[number], case)
