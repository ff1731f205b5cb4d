"""The passes that options and back ends choose."""

import pytest

from dlcomp import DlcompError
from dlcomp.compiler.backends import BACKENDS, require_feature
from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.compiler.stages import ENABLED_BY, OPTIONAL, PASS_OPTIONS, VERIFIED


def names(pipeline):
    return [step.name for step in pipeline.steps]


@pytest.mark.parametrize(
    ("options", "changed"),
    [
        (Options(winograd=False), {"use-winograd"}),
        (Options(precision="bf16"), {"use-bfloat16"}),
        (Options(blas="libblas.so"), {"use-blas", "call-cblas"}),
        (Options(superopt=1), {"superoptimize"}),
    ],
)
def test_an_option_turns_its_own_passes_on_or_off(options, changed):
    assert {*names(Pipeline.of(options))} ^ {*names(Pipeline.of(Options()))} == changed


def test_the_tables_name_only_passes_that_can_run():
    every = names(Pipeline.of(Options(precision="bf16", blas="libblas.so", superopt=1)))
    replaced = (name for backend in BACKENDS for name in backend.passes)
    assert {*ENABLED_BY, *OPTIONAL, *PASS_OPTIONS, *VERIFIED, *replaced} <= {*every}


def test_the_parts_of_a_pipeline_make_the_whole():
    options = Options(target="gpu-emulator")
    head, tail = Pipeline.of(options).split("convert-to-linalg", after=True)
    assert head == Pipeline.of(options, end="linalg")
    assert tail == Pipeline.of(options, "linalg")
    assert "emulate-gpu" in names(tail)


def test_a_back_end_refuses_what_it_lacks():
    require_feature("x86-64-v4+avx512_vnni", "tuning")
    with pytest.raises(DlcompError, match="tuning is for a CPU, and not for cuda:sm_80"):
        require_feature("cuda:sm_80", "tuning")
