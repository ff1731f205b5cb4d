"""A model of many kernels is compiled in units, by as many processes as there are CPUs."""

import os

import pytest

import standins
from dlcomp import DlcompError
from dlcomp.compiler.build import build_objects
from dlcomp.compiler.options import Options
from dlcomp.compiler.workers import forks
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dltensor.memory import ToSpace
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.dialects.io.files import write_module
from dlcomp.lowering.toolchain.units import FEWEST_KERNELS, units_of
from looping import number, repeat
from native import assert_agree, floats, lower, run, trace

WEIGHTS = [floats(5 + layer, 6 + layer) for layer in range(FEWEST_KERNELS)]


def traced():
    def model(count, x):
        for weight in WEIGHTS:
            x = build.tanh(build.matmul(x, build.constant(weight)))
        return repeat(count, lambda _, y: [build.exp(-y)], build.exp(ToSpace(x, 1).build()))

    return trace(model, [number(0), floats(3, 5)], [[], ["rows", None]])


@pytest.fixture
def cpus(monkeypatch):
    return lambda count: monkeypatch.setattr(forks._native, "available_cpus", lambda: count)


def test_units_link_to_the_same_right_library_on_any_number_of_cpus(cpus, tmp_path):
    assert len(units_of(lower(traced(), "memref"))) > 2
    write_module(traced(), source := tmp_path / "model.mlir")
    programs = []
    for count in (1, 3):
        cpus(count)
        programs.append(build_objects(source, Options(), lambda *_: None).link())
    assert programs[0].library == programs[1].library
    model = standins.load(programs[1], 2)
    for inputs in ([number(0), floats(1, 5)], [number(3), floats(700, 5)]):
        assert_agree(run(model, inputs), interpret(traced(), inputs), 1e-4)


def test_a_small_model_is_not_cut():
    assert not units_of(lower(trace(build.exp, [floats(4)]), "memref"))


def test_jobs_run_in_other_processes_and_answer_in_order(cpus):
    cpus(2)
    results = list(forks.run_in_forks([lambda n=n: (n, os.getpid()) for n in range(5)]))
    assert [n for n, _ in results] == [*range(5)]
    assert os.getpid() not in {pid for _, pid in results}


def test_the_job_of_a_fork_that_dies_is_run_again_here(cpus):
    cpus(2)
    here = os.getpid()
    jobs = [lambda: 0, lambda: 1 if os.getpid() == here else os._exit(1), lambda: 2]
    assert list(forks.run_in_forks(jobs)) == [0, 1, 2]


def test_an_error_in_a_fork_is_raised_here(cpus):
    def refuse():
        raise DlcompError("no such loop", hint="name another")

    cpus(2)
    with pytest.raises(DlcompError, match="no such loop") as caught:
        list(forks.run_in_forks([refuse, refuse]))
    assert caught.value.hint == "name another"
