from functools import partial

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto

from seeded import floats, integers
from single_node import SingleNode, i32, i64, microsoft, scales

BATCH, HEADS, QUERIES, FEATURES = 2, 4, 3, 16
HIDDEN = HEADS * FEATURES


def tokens(heads=HEADS, length=QUERIES, batch=BATCH, seed=0):
    return floats(batch, length, heads * FEATURES, seed=seed)


def cache(heads, length, batch=BATCH):
    return [floats(batch, heads, length, FEATURES, seed=seed) for seed in (3, 4)]


def flags(*shape):
    return integers(*shape, dtype=np.int32, low=0, high=1) | (np.arange(shape[-1]) == 0)


def angles(pairs=FEATURES // 2):
    return np.cos(floats(20, pairs)), np.sin(floats(20, pairs))


@pytest.mark.parametrize("stage", [1, 2, 3])
def test_attention_with_everything(stage):
    mask = integers(BATCH, 1, QUERIES, 4, dtype=np.int8, low=0, high=1).astype(bool)
    inputs = tokens(), tokens(2, seed=1), tokens(2, seed=2), mask, *cache(2, 2)
    heads = {"q_num_heads": HEADS, "kv_num_heads": 2, "qk_matmul_output_mode": stage}
    options = {"is_causal": 1, "left_window_size": 1, "softcap": 2.0, "scale": 0.3}
    SingleNode(
        "Attention", *inputs, outputs=4, opset=25, **heads, **options
    ).agrees_with_reference()


def test_attention_refusals():
    query, (key, value) = floats(BATCH, HEADS, QUERIES, FEATURES), cache(3, 5)
    SingleNode("Attention", query, key, value, opset=23).is_refused("cannot be divided into 3")
    SingleNode("Attention", *[tokens()] * 3, opset=23).is_refused("q_num_heads")
    SingleNode("Attention", *[query] * 3, floats(3, 4), opset=23).is_refused("only 3 keys")


def test_tensor_scatter():
    inputs = floats(2, 3, 5, 2), floats(2, 3, 2, 2), i64(4, 1)
    SingleNode("TensorScatter", *inputs, mode="circular", opset=24).agrees_with_reference()
    SingleNode("TensorScatter", *inputs, opset=24).is_refused("write_indices must be from 0 to 3")


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize(
    "mask", [None, i32(5, 3), i32(5, 4, 1, 0), flags(BATCH, 5), flags(BATCH, QUERIES, 5)]
)
def test_projecting_attention(mask, unidirectional):
    weights, past = (floats(HIDDEN, 3 * HIDDEN) / 8, floats(3 * HIDDEN)), np.stack(cache(HEADS, 2))
    inputs = tokens(), *weights, mask, past
    node = microsoft(
        "Attention", *inputs, outputs=2, num_heads=HEADS, unidirectional=unidirectional
    )
    node.agrees_with_onnxruntime(as_data=unidirectional)


def test_projecting_attention_with_narrower_values():
    inputs = tokens(), floats(HIDDEN, 40) / 8, floats(40), None, None, floats(1, HEADS, 3, 3)
    node = microsoft("Attention", *inputs, num_heads=HEADS, qkv_hidden_sizes=[16, 16, 8], scale=0.3)
    node.agrees_with_onnxruntime()


@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_attention_with_a_past(unidirectional):
    inputs = tokens(), tokens(seed=1), tokens(seed=2), floats(3 * HIDDEN), flags(BATCH, 5)
    inputs += floats(BATCH, 1, QUERIES, 5), *cache(HEADS, 2)
    attributes = {"num_heads": HEADS, "unidirectional": unidirectional, "outputs": 3}
    microsoft("MultiHeadAttention", *inputs, **attributes).agrees_with_onnxruntime()


def test_multi_head_attention_gives_its_scores():
    inputs = tokens(), tokens(seed=1), tokens(seed=2), None, None, floats(1, 1, QUERIES, 5)
    node = microsoft("MultiHeadAttention", *inputs, *cache(HEADS, 2), num_heads=HEADS, outputs=4)
    node.gives(*node.onnxruntime(TensorProto.FLOAT))


@pytest.mark.parametrize("unidirectional", [0, 1])
def test_cross_attention(unidirectional):
    for memory in (cache(HEADS, 5), [tokens(length=5), tokens(length=5, seed=1)]):
        inputs = tokens(), *memory, floats(3 * HIDDEN)
        node = microsoft(
            "MultiHeadAttention", *inputs, num_heads=HEADS, unidirectional=unidirectional
        )
        node.agrees_with_onnxruntime()


def test_packed_inputs_mean_the_separate_ones():
    parts = [tokens(seed=seed) for seed in range(3)]
    expected = microsoft("MultiHeadAttention", *parts, num_heads=HEADS).onnxruntime()
    packed = np.stack([x.reshape(BATCH, QUERIES, HEADS, FEATURES) for x in parts], 3)
    microsoft("MultiHeadAttention", packed, num_heads=HEADS).gives(*expected)
    microsoft("MultiHeadAttention", parts[0], packed[:, :, :, 1:], num_heads=HEADS).gives(*expected)


def grouped(ends, queries, past, *more, **attributes):
    batch = len(ends)
    inputs = [tokens(heads, queries, batch, seed) for seed, heads in enumerate((HEADS, 2, 2))]
    inputs += [
        *(cache(2, past, batch) if past else [None] * 2),
        i32(*ends) - 1,
        np.int32(max(ends)),
    ]
    attributes = {"num_heads": HEADS, "kv_num_heads": 2, "outputs": 3, **attributes}
    return microsoft("GroupQueryAttention", *inputs, *more, **attributes)


STEPS = {
    "prompt": ([3, 3], 3, 0),
    "token": ([5, 3], 1, 4),
    "chunk": ([7], 3, 4),
    "spare room": ([3, 4], 1, 8),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"local_window_size": 2, "softcap": 1.5},
        {"smooth_softmax": 1, "scale": 0.1},
        {"causal": 0},
    ],
)
def test_group_query_attention(step, attributes):
    grouped(*STEPS[step], **attributes).agrees_with_onnxruntime(as_data=not attributes)


@pytest.mark.parametrize("step", STEPS)
def test_group_query_attention_with_rotation(step):
    ends, queries, _ = STEPS[step]
    grouped(*STEPS[step], *angles(), do_rotary=1).agrees_with_onnxruntime(as_data=step == "token")
    positions = integers(len(ends), queries, dtype=np.int64, low=0, high=9)
    more = *angles(), positions, floats(len(ends), 1, queries, max(ends)), floats(HEADS)
    grouped(*STEPS[step], *more, do_rotary=1, rotary_interleaved=1).agrees_with_onnxruntime(
        as_data=False
    )


@pytest.mark.parametrize("stage", [1, 2])
def test_group_query_attention_gives_its_scores(stage):
    grouped(*STEPS["chunk"], outputs=4, qk_output=stage).agrees_with_onnxruntime(as_data=False)


def test_group_query_attention_with_packed_inputs():
    inputs = tokens(HEADS + 4), None, None, None, None, i32(2, 2), i32(3)
    node = microsoft("GroupQueryAttention", *inputs, num_heads=HEADS, kv_num_heads=2, outputs=3)
    node.agrees_with_onnxruntime()


def test_group_query_attention_to_another_layers_cache():
    empty = np.zeros((1, 0, 2 * FEATURES), np.float32)
    inputs = tokens(HEADS, 2, 1), empty, empty, *cache(2, 6, 1), i32(5), np.int32(6), *angles()
    attributes = {"num_heads": HEADS, "kv_num_heads": 2, "do_rotary": 1, "outputs": 3}
    microsoft("GroupQueryAttention", *inputs, **attributes).agrees_with_onnxruntime()


@pytest.mark.parametrize(
    ("ends", "queries", "resident"), [([4], 2, [4]), ([9, 5], 1, [3, 5]), ([8], 7, [5])]
)
def test_group_query_attention_with_a_windowed_cache(ends, queries, resident):
    attributes = {"local_window_size": 3, "sliding_window_cache": 1, "do_rotary": 1}
    node = grouped(ends, queries, 5, *angles(), **attributes)
    (y, *caches), (wanted, *theirs) = node.run(dynamic=[*node.feeds]), node.onnxruntime()
    np.testing.assert_allclose(y, wanted, atol=1e-5)
    for entry, count in enumerate(resident):  # The other rows may hold anything.
        rows = np.array([caches, theirs])[:, :, entry, :, :count]
        np.testing.assert_allclose(*rows, atol=1e-5)


def test_group_query_attention_norms_its_heads():
    norms = floats(FEATURES), floats(FEATURES, seed=1)
    plain, normed = grouped(*STEPS["chunk"]), grouped(*STEPS["chunk"], *[None] * 7, *norms)
    for name, scale in zip(("in0", "in1"), norms):
        heads = plain.feeds[name].reshape(-1, FEATURES)
        heads[...] = scale * heads / np.sqrt(np.square(heads).mean(1, keepdims=True) + 1e-6)
    normed.gives(*plain.onnxruntime())


def test_group_query_attention_refusals():
    grouped([9], 1, 4).is_refused("past tokens must be from 0 to 4")
    grouped(*STEPS["token"], sliding_window_cache=1).is_refused("takes only a window")
    grouped(*STEPS["token"], *[None] * 5, floats(1)).is_refused("needs a type and a scale")


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("unit", ["PER_TENSOR", "PER_CHANNEL"])
def test_group_query_attention_with_a_quantized_cache(step, bits, unit):
    ends, queries, past = STEPS[step]
    shape = (1,) if unit == "PER_TENSOR" else (1, 2, 1, FEATURES)
    steps = [scales(*shape) * np.float32(n * 256 / 2**bits) for n in (1, 0.7)]
    attributes = {"k_quant_type": unit, "v_quant_type": unit, "kv_cache_bit_width": bits}
    node = grouped(
        ends, queries, past or 3, *angles(), *[None] * 3, *steps, do_rotary=1, **attributes
    )
    for seed, name in enumerate(("in3", "in4")):
        stored = len(ends), 2, past, FEATURES * bits // 8
        node.feeds[name] = integers(*stored, dtype=np.int8 if bits == 8 else np.uint8, seed=seed)
    node.agrees_with_onnxruntime(as_data=step == "token")


@pytest.mark.parametrize(("ends", "queries"), [([50, 50], 50), ([61, 35], 1)])
def test_sparse_attention(ends, queries):
    rows = i32([0, 1, 3, 5, 8], [0, 1, 3, 6, 9])
    columns = i32([0, 0, 1, 1, 2, 1, 2, 3, -1], [0, 0, 1, 0, 1, 2, 0, 2, 3])
    inputs = [tokens(heads, queries, seed=seed) for seed, heads in enumerate((HEADS, 2, 2))]
    inputs += [*cache(2, 64), rows, columns, np.int32(max(ends)), i32(*ends)]
    inputs += [np.cos(floats(64, FEATURES // 2)), np.sin(floats(64, FEATURES // 2))]
    attributes = {"num_heads": HEADS, "kv_num_heads": 2, "sparse_block_size": 16, "do_rotary": 1}
    node = microsoft("SparseAttention", *inputs, outputs=3, **attributes)
    y, *caches = node.run(dynamic=[*node.feeds])

    # ONNX Runtime's kernel needs its caches bound, and errs on a batch's shorter entries.
    for entry, count in enumerate(ends):
        own = [x[entry : entry + 1].copy() for x in inputs[:5]]
        own += [rows, columns, np.int32(count), i32(count), *inputs[9:]]
        alone = microsoft("SparseAttention", *own, outputs=3, **attributes)
        session = onnxruntime.InferenceSession(alone.model().SerializeToString())
        binding = session.io_binding()
        values = {x: onnxruntime.OrtValue.ortvalue_from_numpy(y) for x, y in alone.feeds.items()}
        for name, value in values.items():
            binding.bind_ortvalue_input(name, value)
        binding.bind_output("out0")
        binding.bind_ortvalue_output("out1", values["in3"])
        binding.bind_ortvalue_output("out2", values["in4"])
        session.run_with_iobinding(binding)
        wanted, *theirs = (x[0] for x in binding.copy_outputs_to_cpu())
        np.testing.assert_allclose(y[entry], wanted, atol=1e-5)
        for cached, expected in zip(caches, theirs):
            np.testing.assert_allclose(cached[entry, :, :count], expected[:, :count], atol=1e-5)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("layout", [0, 1])
def test_multimodal_rotary_embedding(layout, interleaved):
    rotary = partial(microsoft, "MRotaryEmbedding", mrope_layout=layout, interleaved=interleaved)
    positions = integers(3, BATCH, QUERIES, dtype=np.int64, low=0, high=19)
    rotary(
        tokens(), positions, *angles(), mrope_section=[4, 3, 1], num_heads=HEADS
    ).agrees_with_onnxruntime()
    partly = {"rotary_embedding_dim": 8, "num_heads": HEADS, "mrope_section": [1, 1, 2]}
    rotary(tokens(), positions, *angles(4), **partly).agrees_with_onnxruntime()
    rotary(tokens(), positions + 9, *angles(4), **partly).is_refused("must be from 0 to 19")


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [i64(4), i64([0, 5, 2], [7, 8, 19])])
def test_rotary_embedding(positions, interleaved):
    rotary = partial(microsoft, "RotaryEmbedding", interleaved=interleaved)
    rotary(tokens(), positions, *angles()).agrees_with_onnxruntime()
    node = rotary(
        cache(HEADS, 3)[0], positions, *angles(3), rotary_embedding_dim=6, num_heads=HEADS
    )
    node.agrees_with_onnxruntime()
    rotary(tokens(), positions + 16, *angles()).is_refused("positions must be from 0 to 19")
