"""Interpolation, which goes one axis at a time."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import dlcomp
from dlcomp.compiler import driver
from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from torch_programs import Function, wholly_compiled

FORMS = [
    {"scale_factor": 2},
    {"scale_factor": (1.7, 0.6)},
    {"scale_factor": (1.1, 2.3)},
    {"scale_factor": 1.7, "recompute_scale_factor": True},
    {"scale_factor": 2.5, "align_corners": True},
    {"size": (1, 11), "align_corners": True},
    {"size": 3},
]
NEAREST_FORMS = [{"scale_factor": x} for x in (1, 2, (4, 1), (2, 3), 2.1)] + [{"size": (40, 14)}]


def weighted(x):
    forms = [form | {"mode": "bilinear"} for form in (*FORMS, {"size": 2, "antialias": True})]
    forms += [form | {"mode": "bicubic"} for form in (*FORMS[::2], FORMS[1] | {"antialias": True})]
    return [functional.interpolate(x, **form) for form in forms]


def exported(function, *inputs, **named):
    model = dlcomp.compile(torch.export.export(Function(function), inputs, **named))
    return lambda *inputs: [*map(torch.from_numpy, model(*inputs))]


def resized(x):
    flat = weighted(x)
    flat += [functional.interpolate(x, **form) for form in NEAREST_FORMS]
    flat += [functional.interpolate(x[0], scale_factor=1.7, mode="linear")]
    return [*flat, functional.interpolate(x[None], (4, 3, 9), mode="trilinear")]


def outcome(function, x):
    results = function(x)
    return results, torch.autograd.grad(sum(y.square().sum() for y in results), x)


@pytest.mark.parametrize("form", [torch.contiguous_format, torch.channels_last])
def test_results_strides_and_gradients_are_eagers(form):
    x = torch.randn(2, 3, 5, 7).contiguous(memory_format=form).requires_grad_()
    ours, theirs = outcome(wholly_compiled(resized), x), outcome(resized, x)
    assert_close(ours, theirs)
    assert_close(ours[0], theirs[0], check_stride=True)


def test_bytes_are_rounded_as_in_eager():
    x = torch.randint(256, (2, 9, 8, 3), dtype=torch.uint8).movedim(-1, 1)
    assert_close(torch.compile(weighted, backend="dlcomp")(x), weighted(x), check_stride=True)


def test_an_exported_program_gives_eagers_results_too():
    x = torch.randn(2, 3, 5, 7)
    assert_close(exported(resized, x)(x), resized(x))


def test_an_exported_program_takes_any_size():
    def both(x):
        larger = functional.interpolate(x, scale_factor=2, mode="bicubic", antialias=True)
        return [larger, functional.interpolate(x, (6, 9), mode="bilinear", antialias=True)]

    sides = {2: torch.export.Dim.AUTO, 3: torch.export.Dim.AUTO}
    compiled = exported(both, torch.empty(1, 3, 5, 7, dtype=torch.uint8), dynamic_shapes=[sides])
    for shape in (1, 3, 6, 9), (1, 3, 17, 4):
        x = torch.randint(256, shape, dtype=torch.uint8)
        assert_close(compiled(x), both(x))


def test_an_exported_size_of_one_with_aligned_corners():
    def resized(x):
        return [x + 1, functional.interpolate(x, x.shape[0], mode="linear", align_corners=True)]

    compiled = exported(resized, torch.empty(3, 2, 8), dynamic_shapes=[{0: torch.export.Dim.AUTO}])
    assert_close(compiled(x := torch.randn(1, 2, 8)), resized(x))


def test_any_size_compiles_once(compiles):
    def like(x, other):
        to_other = functional.interpolate(x, other.shape[2:], mode="bilinear", align_corners=True)
        modes = "bilinear", "nearest"
        return to_other, [functional.interpolate(x, scale_factor=2, mode=y) for y in modes]

    compiled = wholly_compiled(like, dynamic=True)
    for sides, others in [((5, 7), (9, 4)), ((6, 4), (6, 13))]:
        pair = torch.randn(2, 3, *sides), torch.empty(2, 3, *others)
        assert_close(compiled(*pair), like(*pair))
    assert len(compiles) == 1


@pytest.mark.parametrize("mode", ["bicubic", "bilinear", "nearest"])
def test_the_gradient_of_fixed_sizes_is_no_scatter(mode, monkeypatch):
    sources, compile_source = [], driver.compile_source
    monkeypatch.setattr(
        driver, "compile_source", lambda x, *y, **z: sources.append(x) or compile_source(x, *y, **z)
    )
    doubled = wholly_compiled(lambda x: functional.interpolate(x, scale_factor=2, mode=mode))
    doubled(torch.randn(2, 3, 9, 7, requires_grad=True)).sum().backward()
    text = str(Pipeline.of(Options(), end="dlgraph").lower(sources[1]))
    assert "dlgraph.reduce" in text and "dlgraph.scatter" not in text


def test_nearest_with_a_factor_that_is_all_but_whole():
    shapes = (1, 2, 9), (1, 2, 9, 9), (1, 2, 90, 90), (1, 4, 90, 90), (1, 4, 5, 5, 5)
    images = [torch.randn(shape) for shape in shapes]
    images += [x.movedim(1, -1).contiguous().movedim(-1, 1) for x in images]
    images += [x.half() for x in images[1::5]]

    def all_of(images):
        mixed = functional.interpolate(images[1], scale_factor=(2.05, 1.7))
        return mixed, [
            functional.interpolate(x, None, y) for x in images for y in (1.005, 2.005, 2)
        ]

    assert_close(wholly_compiled(all_of)(images), all_of(images), rtol=0, atol=0, check_stride=True)


@pytest.mark.filterwarnings("ignore:.*is deprecated")
def test_an_infinity_stays_one():
    def doubled(x):
        older = functional.upsample(x, None, 2, "bilinear"), functional.upsample_bilinear(x, 10)
        return functional.interpolate(x, scale_factor=2, mode="bilinear"), older

    x = torch.zeros(1, 1, 5, 5)
    x[..., 2, 2] = -torch.inf
    assert_close(wholly_compiled(doubled)(x), doubled(x))
