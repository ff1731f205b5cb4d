"""The files that people have, and the ones that they should be told about."""

import os
import pickle
import random
import zipfile
from io import BytesIO

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import dlcomp
from dlcomp import DlcompError
from dlcomp.compiler.workers import isolation
from dlcomp.frontend.onnx import import_onnx, limits
from dlcomp.frontend.onnx.files import open_model
from interpreted import run_interpreted
from onnx_text import parse, save_with_external_data, scaling, source

X = np.float32([1, -2, 3])
WHOLE = scaling([2, 3, 4]).SerializeToString()


def refusal(model, **options):
    """The message, which must not be that of a fault of the compiler."""
    with pytest.raises(DlcompError) as caught:
        dlcomp.compile(model, **options)
    assert not isinstance(caught.value, dlcomp.CompilerFault), caught.value
    return str(caught.value)


def result(model, x=X):
    return run_interpreted(model, {"x": x})[0].tolist()


@pytest.mark.parametrize("folder", ["two words", "модели 模型", "\udcff"], ids=ascii)
def test_external_data_and_text_under_any_path(tmp_path, folder):
    (tmp_path / "new/data").mkdir(parents=True)
    save_with_external_data(scaling([2, 3, 4]), tmp_path / "new/模 型.onnx", "data/веса 1")
    (tmp_path / "new/model.onnxtxt").write_text(source("(float[3] x) => (y) { y = Neg(x) }"))
    folder = (tmp_path / "new").rename(tmp_path / folder)
    assert dlcomp.compile(folder / "模 型.onnx")(X).tolist() == [2, -6, 12]
    assert dlcomp.compile(str(folder / "model.onnxtxt"))(X).tolist() == [-1, 2, -3]


def external(tmp_path, **entries):
    """A model whose one weight has these entries of external data."""
    model = scaling([2, 3, 4])
    (weight,) = model.graph.initializer
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        weight.external_data.add(key=key, value=str(value))
    (tmp_path / "model").mkdir(exist_ok=True)
    (tmp_path / "model/model.onnx").write_bytes(model.SerializeToString())
    return tmp_path / "model/model.onnx"


def test_external_data_may_lie_unaligned_and_beyond_4_gib(tmp_path):
    path = external(tmp_path, location="sparse", offset=2**32 + 1)
    with (path.parent / "sparse").open("wb") as file:
        file.seek(2**32 + 1)
        file.write(np.float32([5, 6, 7]).tobytes())
    assert result(path) == [5, -12, 21]


def test_a_model_and_its_data_may_be_links_into_a_download_cache(tmp_path):
    real = external(tmp_path, location="weights")
    (real.parent / "blob").write_bytes(np.float32([5, 6, 7]).tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").symlink_to(real)
    (tmp_path / "snapshot/weights").symlink_to(real.parent / "blob")
    assert result(tmp_path / "snapshot/model.onnx") == [5, -12, 21]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "absent"}, "'absent' is missing"),
        ({}, "'' is missing"),
        ({"location": "../outside"}, "outside the model's folder"),
        ({"location": "link"}, "outside the model's folder"),
        ({"location": "{root}/outside"}, "outside the model's folder"),
        ({"location": "a\0b"}, "no usable path"),
        ({"location": "pointer"}, "is a Git LFS pointer"),
        ({"location": "empty"}, "has 0 bytes"),
        ({"location": "data", "offset": 4}, "is truncated"),
        ({"location": "data", "offset": -4}, "is at -4 to 8"),
        ({"location": "data", "offset": "four"}, "is not a float32[3]"),
        ({"location": "data", "length": 8}, "is not a float32[3]"),
    ],
)
def test_bad_external_data_is_named(tmp_path, entries, message):
    path = external(tmp_path, **{k: str(v).format(root=tmp_path) for k, v in entries.items()})
    for file in (tmp_path / "outside", path.parent / "data"):
        file.write_bytes(X.tobytes())
    (path.parent / "link").symlink_to(tmp_path / "outside")
    (path.parent / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    (path.parent / "empty").touch()
    assert message in refusal(path)


def test_a_model_from_memory_cannot_find_external_data(tmp_path):
    assert "pass the model's path" in refusal(external(tmp_path, location="data").read_bytes())


def checkpoint():
    with zipfile.ZipFile(content := BytesIO(), "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.onnx", b"", "is empty"),
        ("m.onnx", WHOLE[:-20], "truncated"),
        ("m.onnx", WHOLE[:2], "truncated"),
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:", "Git LFS pointer"),
        ("m.onnxtxt", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("m.pt", checkpoint(), "PyTorch checkpoint"),
        ("m.onnx", pickle.dumps(0x1950A86A20F9469CFC6C, 2), "PyTorch checkpoint"),
        ("m.safetensors", b'\x10\0\0\0\0\0\0\0{"a": {}}', "safetensors"),
        ("m.onnx", b"<!DOCTYPE html>", "a web page"),
        ("m.onnxtxt", source("(float x) => (y) { y = }").encode(), "text syntax"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_is_told_apart(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    assert message in refusal(tmp_path / name)


def test_a_file_beyond_protobufs_limit_is_refused_unread(tmp_path):
    with (tmp_path / "m.onnx").open("wb") as file:
        file.truncate(2**31)
    assert "as external data" in refusal(tmp_path / "m.onnx", cache=False)


def test_damage_anywhere_in_a_file_is_refused_or_imported():
    whole = parse("""(float[n, 3] x, bool c) => (float[n, 1] y) <int64[1] axes = {1}> {
        s = Softmax<axis = 1>(x)
        t = If(c) <then_branch = a () => (u) { u = local.twice(s) },
                   else_branch = b () => (v) { v = Cast<to = 1>(x) }>
        y = ReduceSum(t, axes) }
        <domain: "local", opset_import: ["" : 20]> twice (p) => (q) { q = Add(p, p) }
        """).SerializeToString()
    chance, refused = random.Random(0), 0
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        try:
            import_onnx(bytes(damaged))
        except DlcompError as error:
            assert not isinstance(error, dlcomp.CompilerFault)
            refused += 1
    assert 100 < refused < 200


def large_tensors():
    """An initializer, a constant node, booleans, packed halves of bytes, and no raw data."""
    count, numbers = 1 << 18, np.random.default_rng(0)
    tensors = {
        "a": numbers.random(count, np.float32),
        "b": numbers.random(count, np.float32),
        "mask": numbers.random(count) < 0.5,
        "q": numbers.integers(-8, 8, count).astype(ml_dtypes.int4),
    }
    model = parse(
        f"""(float[{count}] x) => (y) <float scale = {{2}}> {{
        b = Constant<value = float {{0}}>()  picked = Where(mask, a, b)
        wide = DequantizeLinear(q, scale)  y = Sum(x, picked, wide, listed)
    }}""",
        opset=21,
    )
    a, b, mask, q = (numpy_helper.from_array(x, name) for name, x in tensors.items())
    listed = helper.make_tensor("listed", TensorProto.FLOAT, [count], tensors["a"])
    model.graph.initializer.extend([a, mask, q, listed])
    model.graph.node[0].attribute[0].t.CopyFrom(b)
    a, b, mask, q = tensors.values()
    return model, np.where(mask, a, b) + 2 * q.astype(np.float32) + a


def test_large_tensors_are_read_in_place(tmp_path):
    model, expected = large_tensors()
    onnx.save(model, path := tmp_path / "model.onnx")
    for given in path, path.read_bytes():
        graph = open_model(given)[0].graph
        assert not any(x.raw_data for x in (*graph.initializer, graph.node[0].attribute[0].t))
        np.testing.assert_allclose(dlcomp.compile(given)(0 * expected), expected, atol=2e-6)


def test_a_large_tensor_must_fill_its_shape_and_its_file():
    model, _ = large_tensors()
    assert "truncated" in refusal(model.SerializeToString()[:-100_000])
    model.graph.initializer[1].raw_data += bytes(4)
    assert "the data of tensor 'a' is not a" in refusal(model)


def test_a_model_that_is_written_into_during_its_compile_is_refused(tmp_path, monkeypatch):
    def overwrite(*job, run=isolation.run_isolated, **options):
        onnx.save(scaling([3]), path)
        return run(*job, **options)

    onnx.save(scaling([2]), path := tmp_path / "model.onnx")
    os.utime(path, (0, 0))
    monkeypatch.setattr(isolation, "run_isolated", overwrite)
    assert "was written to while it was compiled" in refusal(path)


def test_missing_and_stale_annotations_do_not_count():
    model = parse("(float[3] x) => (int64[9, 9] y) <bool[5] t> { t = Neg(x) y = Abs(t) }")
    compiled = dlcomp.compile(model)
    assert (compiled.outputs[0].dtype, compiled.outputs[0].shape) == (np.float32, (3,))
    assert compiled(X).tolist() == [1, 2, 3]


def test_nodes_may_come_in_any_order_even_those_that_a_branch_captures():
    model = parse("""(float[3] x) => (y) <bool c = {1}> {
        y = If(c) <then_branch = a () => (u) { u = Add(v, t) v = Abs(x) },
                   else_branch = b () => (x) {}>
        t = Neg(s)
        s = Relu(x) }""")
    assert result(model) == [0, 2, 0]


def test_names_may_be_anything():
    names = ["0", "a b/c:0", 'é "模" \\ %0 {} \n', "self", "main", "x" * 5000]
    nodes = [helper.make_node("Gather", [names[0], n], [f"{n}'"], n) for n in names[1:]]
    inputs = [helper.make_tensor_value_info(n, TensorProto.INT64, [n]) for n in names]
    outputs = [onnx.ValueInfoProto(name=node.output[0]) for node in nodes]
    model = dlcomp.compile(helper.make_model(helper.make_graph(nodes, "", inputs, outputs)))
    assert [(spec.name, *spec.shape) for spec in model.inputs] == [(n, n) for n in names]
    given = {name: [0] for name in names} | {"0": [7]}
    assert model.run(given) == {f"{name}'": 7 for name in names[1:]}
    with pytest.raises(DlcompError) as caught:
        model(**(given | {names[2]: [5]}))
    assert str(caught.value).startswith(f"node '{names[2]}' (Gather): index 5 is out of range")


def test_names_need_not_be_utf8():
    model = parse("(float[3] x) => (y) { [AAAA] BBBB = Neg(x) y = Abs(BBBB) }")
    content = model.SerializeToString().replace(b"AAAA", b"\xc4\xe3\xba\xc3")
    assert dlcomp.compile(content.replace(b"BBBB", b"\xff\xfe\xfd\xfc"))(X).tolist() == [1, 2, 3]


def test_an_input_overrides_its_initializer_and_is_never_folded():
    model = dlcomp.compile(
        parse("""(float[3] x, float[n] w) => (y) <float[1] w = {2}> {
            square = Mul(w, w)
            y = Mul(x, square) }""")
    )
    assert model(X).tolist() == [4, -8, 12]
    assert model(X, w=[1, 2, 3]).tolist() == [1, -8, 27]


def test_an_initializer_may_be_the_default_of_an_input_of_any_shape():
    model = dlcomp.compile(parse("(float[a, b] w) => (y) <float[1, 2] w = {1, 2}> { y = Neg(w) }"))
    assert model().tolist() == [[-1, -2]]
    assert model([[3], [4]]).tolist() == [[-3], [-4]]


def test_sparse_initializers_are_read():
    model = parse("(float[3] x) => (y) { y = Mul(x, w) }")
    values, at = numpy_helper.from_array(X[1:], "w"), numpy_helper.from_array(np.int64([0, 2]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, at, [3]))
    assert result(model) == [-2, 0, 9]


def test_an_old_opset_has_its_own_meaning():
    model = parse(
        "(float[3] x) => (float[3] y) <float w = {2}> { y = Mul<broadcast = 1>(x, w) }", 6
    )
    assert result(model) == [2, -4, 6]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("{ [p] y = Add(x, t) [q] t = Neg(y) }", "a cycle: node 'p' needs 'q' needs 'p'"),
        ("{ [p] y = Neg(y) }", "a cycle: node 'p' needs 'p'"),
        ("{ [p] y = Neg(x) [q] y = Abs(x) }", "'y' is an output of two nodes, 'p' and 'q'"),
        ("{ [p] y = Neg(z) }", "node 'p' (Neg): 'z' is no input, initializer or output"),
        ("{ t = Neg(x) }", "'y' is no input, initializer or output"),
        ("<float[2] w = {1, 2}> { [p] y = Add(x, w) }", "node 'p' (Add): shapes [3] and [2]"),
        ('{ y = local.f(x) } <domain: "local"> f (a) => (b) { b = local.f(a) }', "f calls itself"),
    ],
)
def test_a_malformed_graph_is_explained(graph, message):
    assert message in refusal(parse(f"(float[3] x) => (y) {graph}"))


def test_all_unsupported_operators_are_listed_at_once():
    model = parse("""(float[3] x, bool c) => (y) {
        [one] a = local.Foo(x)
        [two] b = local.Foo(a)
        [three] d = ai.onnx.ml.Scaler(b)
        y = If(c) <then_branch = t () => (u) { [four] u = Bar(d) }, else_branch = e () => (d) {}> }
        """)
    assert refusal(model).splitlines()[1:] == [
        "  local.Foo: nodes 'one', 'two'",
        "  ai.onnx.ml.Scaler: node 'three'",
        "  Bar: node 'four'",
    ]


def test_a_file_in_one_cpus_layout_is_explained():
    model = parse("(float[1, 8, 2, 2] x) => (y) { y = com.microsoft.nchwc.ReorderInput(x) }")
    assert "the file does not say which" in refusal(model)


def calls(levels, fan_out):
    """Functions that each call the next one `fan_out` times."""
    bodies = [
        " ".join(f"v{i + 1} = local.f{level + 1}(v{i})" for i in range(fan_out))
        for level in range(levels - 1)
    ] + [f"v{fan_out} = Neg(v0)"]
    header = '<domain: "local", opset_import: ["" : 20]>'
    functions = (f"{header} f{n} (v0) => (v{fan_out}) {{{x}}}" for n, x in enumerate(bodies))
    return parse("(float[3] x) => (y) { y = local.f0(x) }" + "\n".join(functions))


def branches(levels):
    body = "y0 = Neg(x)"
    for n in range(levels):
        taken, other = f"t () => (y{n}) {{{body}}}", "e () => (x) {}"
        body = f"y{n + 1} = If(c) <then_branch = {taken}, else_branch = {other}>"
    return parse(f"(float[3] x, bool c) => (y{levels}) {{{body}}}")


def loops(levels):
    body = "y0 = Neg(x0)"
    for n in range(levels):
        graph = f"b (int64 i{n}, bool c{n}, x{n}) => (c{n}, y{n}) {{{body}}}"
        body = f'y{n + 1} = Loop(count, "", x{n + 1}) <body = {graph}>'
    return parse(f"(float[3] x{levels}, int64 count) => (y{levels}) {{{body}}}")


def test_models_at_the_limits_compile():
    assert result(calls(limits.DEEPEST_NESTING, 1)) == [-1, 2, -3]
    assert dlcomp.compile(branches(limits.DEEPEST_NESTING))(X, True).tolist() == [-1, 2, -3]
    assert dlcomp.compile(loops(limits.DEEPEST_LOOPS))(X, 1).tolist() == [-1, 2, -3]
    shape = [1] * (limits.HIGHEST_RANK - 2) + [2, 3]
    model = dlcomp.compile(parse(f"(float{shape} x) => (y) {{ y = Transpose(x) }}"))
    x = np.arange(6, dtype=np.float32).reshape(shape)
    assert np.array_equal(model(x), x.T)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: calls(limits.DEEPEST_NESTING + 1, 1), "nest more than 24 deep"),
        (lambda: branches(limits.DEEPEST_NESTING + 1), "nest more than 24 deep"),
        (lambda: loops(limits.DEEPEST_LOOPS + 1), "loops nest more than 12 deep"),
        (lambda: calls(20, 10), "more than 1,000,000 nodes"),
        (lambda: parse(f"(float{[1] * 17} x) => (x) {{}}"), "rank 17, and the limit is 16"),
        (lambda: parse("(float x) => (x) {}", 99), "opset 99"),
        (lambda: parse(f"(float{[2**40] * 2} x) => (y) {{ y = Neg(x) }}"), "too large"),
    ],
)
def test_a_model_past_a_limit_is_refused(model, message):
    assert message in refusal(model())


def test_a_huge_constant_is_not_folded():
    model = parse(f"""(int64 i) => (y)
        <int64 zero = {{0}}, int64 one = {{1}}, int64 n = {{{2**40}}}> {{
        all = Range(zero, n, one)
        squares = Mul(all, all)
        y = Gather(squares, i) }}""")
    assert len(str(dlcomp.lower(model))) < 10_000


def test_faults_that_depend_on_data_name_their_node_and_leave_the_model_usable():
    model = dlcomp.compile(
        parse("""(int64[2] shape, int64[a] p, int64[b] q) => (filled, quotient) {
            [fill] filled = ConstantOfShape(shape)
            [divide] quotient = Div(p, q) }""")
    )
    for inputs, message in [
        (
            ([2**23, 2**23], [6], [3]),
            r"'fill' \(ConstantOfShape\): out of memory.* 8388608x8388608",
        ),
        (([2**40, 2**40], [6], [3]), r"'fill' \(ConstantOfShape\): .* too large"),
        (([2, -1], [6], [3]), r"'fill' \(ConstantOfShape\): .* would be -1"),
        (([1, 1], [6, 6], [3, 0]), r"'divide' \(Div\): .*division by zero"),
        (([1, 1], [6, 6], [1, 2, 3]), r"'divide' \(Div\): cannot broadcast .* size 3 to size 2"),
    ]:
        with pytest.raises(DlcompError, match=message):
            model(*inputs)
        filled, quotient = model([1, 2], [-(2**63), 7], [-1])
        assert (filled.tolist(), quotient.tolist()) == ([[0, 0]], [-(2**63), -7])
