"""Each step: what it makes of the loops, that the result is the same, and when it is refused."""

import json
import re
from collections import Counter

import numpy as np
import pytest
from mlir import ir
from mlir.dialects import arith, memref, vector

import dlcomp
import programs
import random_nests
from both_modes import agree, numbers, symbolic
from dlcomp.script import ScheduleError, intrinsic, parse, placeholder, script
from dlcomp.target.instruction_sets import runnable_targets
from places import RELEASED
from plain_scripts import product
from seeded import floats


@script
def matmul(a, b):
    c = output_tensor((len(a), b.shape[1]), a.dtype)
    for i in range(len(a)):
        for j in range(b.shape[1]):
            s = 0
            for k in range(len(b)):
                s += a[i, k] * b[k, j]
            c[i, j] = max(s, 0)
    return c


@script
def wavefront(a):
    for i in range(1, len(a)):
        for j in range(a.shape[1] - 1):
            a[i, j] += a[i - 1, j + 1]


@script
def blur(a):
    t = compute(lambda y, x: a[y, x] + a[y, x + 1] + a[y, x + 2])
    return compute(lambda i, j: t[i, j] + t[i + 1, j] + t[i + 2, j])


@script
def outer(c, a, b):
    for i in range(len(c)):
        for j in range(c.shape[1]):
            c[i, j] += a[i] * b[j]


@intrinsic(outer, placeholder((2, 4)), placeholder(2), placeholder(4))
def by_rows(c, a, b):
    row, zero = ir.VectorType.get([4], ir.F32Type.get()), arith.constant(ir.IndexType.get(), 0)
    for i in (zero, arith.constant(ir.IndexType.get(), 1)):
        factors = vector.broadcast(row, memref.load(a, [i])), vector.load(row, b, [zero])
        vector.store(vector.fma(*factors, vector.load(row, c, [i, zero])), c, [i, zero])


def blocked(s):
    s = s.split("k", 8, "kk").split("i", 3, "ii").split("j", 16, "jj")
    return s.reorder("k", "i", "j", "kk", "ii", "jj").unroll("ii").vectorize("jj")


LEGAL = {
    "split": lambda s: s.split("i", 4).split("k", 100).split("i_inner", 3),
    "tile": lambda s: s.tile(i=4, j=8, k=5),
    "reorder": lambda s: s.reorder("k", "j", "i"),
    "fuse": lambda s: s.fuse("i", "j").parallel("i"),
    "fuse imperfect": lambda s: s.fuse("j", "k"),
    "unroll": lambda s: s.unroll("k").split("j", 2).unroll("j_inner"),
    "outer vectors": lambda s: s.vectorize("j"),
    "gathered vectors": lambda s: s.vectorize("i", lanes=4),
    "summed vectors": lambda s: s.vectorize("k"),
    "summed threads": lambda s: s.parallel("k"),
    "outermost summed threads": lambda s: s.reorder("k", "i", "j").parallel("k"),
    "bind": lambda s: s.bind("i", "blockIdx.x").bind("j", "threadIdx.x"),
    "skew": lambda s: s.skew("j", "i", 2).reorder("j", "i"),
    "virtual_thread": lambda s: s.virtual_thread("j", 4),
    "prefetch": lambda s: s.prefetch("a", "i").prefetch("b", "k", 4),
    "caches": lambda s: s.cache_read("b").cache_read("a", "i").cache_write("c", "i").parallel("i"),
    "blocked": lambda s: blocked(s).cache_read("b", "k").cache_read("a", "i").parallel("i"),
    "auto": lambda s: s.auto(),
}


@pytest.mark.parametrize("steps", LEGAL)
def test_legal_steps_keep_the_result_at_any_size(steps):
    a, b = numbers("int32", 7, 19), numbers("int32", 19, 21)
    wanted = (a @ b).clip(0)
    assert np.array_equal(LEGAL[steps](matmul.schedule(a, b)).compile()(a, b), wanted)
    native = LEGAL[steps](matmul.schedule(*symbolic(a, b))).compile(threads=3)
    for rows, depth, columns in [(7, 19, 21), (6, 16, 16), (1, 1, 1), (0, 2, 2), (2, 0, 2)]:
        left, right = a[:rows, :depth], b[:depth, :columns]
        assert np.array_equal(native(left, right), (left @ right).clip(0))


@pytest.mark.parametrize("target", runnable_targets())
def test_other_instruction_sets(target):
    a, b = floats(13, 19), floats(19, 37)
    agree(matmul, a, b, native=matmul.schedule(*symbolic(a, b), target=target).auto().compile())


@pytest.mark.parametrize(("target", "machine"), [("x86-64-v4", "x86_64"), ("aarch64", "aarch64")])
def test_targets_that_need_not_run_here(target, machine):
    a, b = floats(13, 19), floats(19, 37)
    model = matmul.schedule(*symbolic(a, b), target=target).auto().compile().model
    assert [x.machine for x in model._container.programs] == [machine]


def test_random_steps_on_random_nests():
    accepted = sum(map(random_nests.check, range(12)), Counter())
    assert (
        min(accepted[x] for x in ("split", "reorder", "vectorize", "parallel", "fuse", "auto")) > 1
    )


def test_a_step_gives_a_new_schedule_that_prints_as_loops():
    first = outer.schedule(floats(3, 10), floats(3), floats(10))
    second = first.split("j", 4).vectorize("j_inner").parallel("i")
    assert (first.loops, second.loops) == (["i", "j"], ["i", "j", "j_inner"])
    assert str(second).splitlines() == [
        "for i in parallel(3):",
        "    for j in range(3):",
        "        for j_inner in vectorize(min(10 - 4 * j, 4)):",
        "            c[i, 4 * j + j_inner] = c[i, 4 * j + j_inner] + (a[i] * b[4 * j + j_inner])",
    ]
    assert 'mark: "j_inner"' in second.tree()


@pytest.mark.parametrize(
    "steps",
    [
        lambda s: s.reorder("j", "i"),
        lambda s: s.tile(i=2, j=2),
        lambda s: s.parallel("i"),
        lambda s: s.vectorize("i"),
        lambda s: s.skew("j", "i", -1).reorder("j", "i"),
        lambda s: s.virtual_thread("i", 2),
        lambda s: s.parallel("j").skew("i", "j", 1),
        lambda s: s.fuse("i", "j").parallel("i"),
    ],
)
def test_an_illegal_step_shows_two_iterations_that_conflict(steps):
    with pytest.raises(ScheduleError) as caught:
        steps(wavefront.schedule(floats(6, 6)))
    assert isinstance(caught.value, dlcomp.DlcompError)
    pattern = r"py:\d+:\d+: iteration \(i=(\d), j=(\d)\) (\w+) (a\[\d, \d\]|it afterwards)"
    (i, j, verb, element), second = re.findall(pattern, str(caught.value))
    assert (verb, element) == ("writes", f"a[{i}, {j}]")
    assert second[:3] == (str(int(i) + 1), str(int(j) - 1), "reads")


def test_skewing_makes_tiling_legal():
    a = numbers("int16", 9, 11)
    schedule = wavefront.schedule(a).skew("j", "i").tile(i=4, j=4).vectorize("j_inner")
    agree(wavefront, a, native=schedule.compile())


@pytest.mark.parametrize("loop", ["parallel(", "vectorize(", "bind('threadIdx.x', "])
@pytest.mark.parametrize(
    ("body", "is_legal"),
    [
        ("a[i + 1] = a[i]", False),
        ("a[0] = b[i]", False),
        ("s = s * 2 + b[i]", False),
        ("s += b[i]; a[i] = s", False),
        ("s = b[i] - s", False),
        ("s += b[i]; s *= 3", False),
        ("a[b[i] % 4] = i", False),
        ("a[i + 20] = a[i]", True),
        ("a[2 * i] = a[2 * i + 1]", True),
        ("s -= b[i] + i", True),
        ("s = max(s, b[i]); a[0] ^= b[i]", True),
        ("a[b[i] % 4] += i", True),
        ("a[i // 3] += b[i]", True),
        ("if b[i] > 0: s += 1", True),
        ("if i == 7: s = b[i]", True),
    ],
)
def test_loops_in_the_source_are_checked(loop, body, is_legal):
    f = parse(f"def f(a, b):\n  s = a[0]\n  for i in {loop}20):\n    {body}\n  return s")
    a, b = numbers("int32", 41), numbers("int32", 20)
    if is_legal:
        agree(f, a, b)
    else:
        with pytest.raises(
            ScheduleError, match=r"the loop 'i' cannot be(.|\n)*iteration \(i=\d+\)"
        ):
            f.compile(a, b)


def test_a_parallel_sum_is_the_same_on_any_number_of_threads():
    f = parse("def f(a):\n  s = 0\n  for i in parallel(len(a)):\n    s += a[i]\n  return s")
    a = floats(300_000)
    totals = {f.compile(placeholder("n"), threads=n)(a) for n in (1, 2, 5)}
    assert len(totals) == 1
    np.testing.assert_allclose(totals.pop(), a.sum(dtype="f8"), 1e-4)


def test_loops_inside_a_while_can_be_scheduled():
    @script
    def halve(a):
        c, largest = output_tensor((2, len(a)), a.dtype), 99
        for row in range(2):
            t = compute(a.shape, lambda n: a[n] + row)
            while largest > 3:
                largest = 0
                for i in range(len(a)):
                    t[i] //= 2
                    largest = max(largest, t[i])
            for j in range(len(a)):
                c[row, j] = t[j]
        return c

    a, schedule = np.arange(30) * 7, halve.schedule(np.arange(30))
    steps = schedule.split("i", 8).cache_write("t", "i").vectorize("i_inner").parallel("i")
    agree(halve, a, native=steps.compile())
    with pytest.raises(ScheduleError, match="a `while`"):
        schedule.reorder("i", "row")


def test_compute_at_keeps_only_what_a_tile_needs():
    a = numbers("int32", 23, 30)
    for examples in ([a], symbolic(a)):
        schedule = blur.schedule(*examples).tile(i=4, j=8).compute_at("t", "j").parallel("i")
        assert 't = allocate((6, 8), "int32")' in str(schedule)
        agree(blur, a, native=schedule.vectorize("x").compile())


def test_compute_at_takes_a_reduction_along():
    f = parse(
        "def f(a, b):\n  t = einsum('ik,kj', a, b)\n  return compute(lambda y, x: t[y, x] + 1)"
    )
    schedule = f.schedule(a := floats(5, 6), b := floats(6, 7)).compute_at("t", "y")
    assert 't = allocate((7,), "float32")' in str(schedule)
    agree(f, a, b, native=schedule.compile())


def test_compute_at_must_not_pass_a_write_to_an_input():
    @script
    def f(a):
        t = compute(a.shape, lambda n: a[n] * 2)
        for i in range(len(a)):
            a[i] = t[len(a) - 1 - i]

    with pytest.raises(ScheduleError, match=r"overwritten first:\n.* reads a\[0\]\n.* writes it"):
        f.schedule(floats(4)).compute_at("t", "i")


def test_neighbouring_loops_fuse_unless_one_looks_ahead():
    a = numbers("int8", 8, 8)
    head = "def f(a):\n  t = compute(lambda i: a[i, 0])\n"
    f = parse(head + "  return compute((7,), lambda j: t[j + AHEAD])", {"AHEAD": 0})
    schedule = f.schedule(a).fuse("i", "j")
    assert "allocate" not in str(schedule)
    agree(f, a, native=schedule.compile())
    f.function.__globals__["AHEAD"] = 1
    with pytest.raises(ScheduleError, match="they would change places"):
        f.schedule(a).fuse("i", "j")


def test_tensorize_uses_the_lowering_for_whole_tiles():
    arrays = floats(5, 10), floats(5), floats(10)
    for examples in (arrays, symbolic(*arrays)):
        schedule = outer.schedule(*examples).tile(i=2, j=4).tensorize("i_inner", by_rows)
        agree(outer, *arrays, native=schedule.compile())
    text = programs.run(
        programs.script("dlcomp-opt"), "--apply-schedules", input=str(schedule.lower())
    )
    assert text.count("vector.fma") == 2


def test_tensorize_refuses_another_behaviour_and_a_wrong_lowering():
    @intrinsic(outer, placeholder((2, 4)), placeholder(2), placeholder(4))
    def lazy(c, a, b):
        pass

    arrays = floats(8, 8), floats(8), floats(8)
    for body, factor, chosen, message in [
        ("c[i, j] += a[i] * b[j]", 4, lazy, "does not do what its behaviour does"),
        ("c[i, j] += a[i] * b[j]", 8, by_rows, "its extents are"),
        ("c[i, j] -= a[i] * b[j]", 4, by_rows, "computes something else"),
        ("c[j, i] += a[i] * b[j]", 4, by_rows, "'c' is not indexed as"),
        ("c[i, j] += a[i] * b[7 - j]", 4, by_rows, "'b' is not indexed as"),
    ]:
        f = parse(f"def f(c, a, b):\n  for i in range(8):\n    for j in range(8):\n      {body}")
        with pytest.raises(ScheduleError, match=message):
            f.schedule(*arrays).tile(i=2, j=factor).tensorize("i_inner", chosen)


def test_a_saved_schedule_replays_on_other_sizes_and_is_checked_again(tmp_path):
    path, arrays = tmp_path / "steps.json", (floats(5, 10), floats(5), floats(10))
    schedule = outer.schedule(floats(4, 8), floats(4), floats(8)).tile(i=2, j=4)
    schedule.tensorize("i_inner", by_rows).save(path)
    replayed = outer.schedule(*arrays).replay(path)
    assert replayed.steps[:3] == schedule.steps
    agree(outer, *arrays, native=replayed.compile())
    with pytest.raises(ScheduleError, match="they would change places"):
        wavefront.schedule(floats(6, 6)).replay(path)
    saved = json.loads(path.read_text())
    for change, message in [({"version": 2}, "upgrade"), ({"steps": [{"do": "fly"}]}, "damaged")]:
        path.write_text(json.dumps(saved | change))
        with pytest.raises(dlcomp.DlcompError, match=message):
            schedule.replay(path)


def test_released_files_still_open():
    arrays = floats(5, 10), floats(5), floats(10)
    schedule = outer.schedule(*arrays).replay(RELEASED / "schedule1.json")
    agree(outer, *arrays, native=schedule.compile())
    wanted = arrays[0] + np.outer(*arrays[1:])
    np.testing.assert_allclose(dlcomp.compile(RELEASED / "script1.mlir")(*arrays), wanted, 1e-5)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda s: s.split("z", 2), "there is no loop 'z'; there are i, j, k"),
        (lambda s: s.unroll(""), "there is no loop ''"),
        (lambda s: s.split("i", 0), "must be from 1"),
        (lambda s: s.split("i", 2.5), "factors are ints"),
        (lambda s: s.split("i", 2, "j"), "there already is a loop 'j'"),
        (lambda s: s.reorder("i", "i"), "named twice"),
        (lambda s: s.fuse("i", "k"), "just inside"),
        (lambda s: s.unroll("k").split("k", 2), "marked `unroll` already"),
        (lambda s: s.vectorize("j", 3), "a power of two"),
        (lambda s: s.bind("i", "x"), "the axis must be one of"),
        (lambda s: s.cache_read("d", "i"), "there is no buffer 'd'"),
        (lambda s: s.cache_read("c", "i"), "also writes 'c'"),
        (lambda s: s.cache_write("a", "i"), "does not use 'a' in this way"),
        (lambda s: s.compute_at("c", "i"), "an argument or a result"),
        (lambda s: s.tensorize("i", print), "needs what `intrinsic` makes"),
    ],
)
def test_a_step_that_does_not_apply(steps, message):
    with pytest.raises(ScheduleError, match=message):
        steps(matmul.schedule(floats(4, 4), floats(4, 4)))


@pytest.mark.parametrize(("first", "second"), [("ij", "ik"), ("jk", "ij")], ids=["outer", "inner"])
def test_a_loop_that_was_fused_with_a_symbolic_extent_is_not_fused_again(first, second):
    a, b = numbers("int32", 3, 4), numbers("int32", 4, 5)
    with pytest.raises(ScheduleError, match=f"'{first[0]}' was fused with a symbolic extent"):
        product.schedule(*symbolic(a, b)).fuse(*first).fuse(*second)
    agree(product, a, b, native=product.schedule(a, b).fuse(*first).fuse(*second).compile())


def test_only_schedules_need_islpy():
    program = """
        import sys; sys.modules["islpy"] = None
        import dlcomp
        f = dlcomp.script.parse("def f(n):\\n  return sum(i for i in range(n))")
        assert f.compile(1)(5) == 10
        try:
            f.schedule(1).unroll("i")
        except dlcomp.DlcompError as error:
            print(error)
    """
    assert "pip install 'dlcomp[script]'" in programs.run_python(program)
