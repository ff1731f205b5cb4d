"""The tuner as a whole: on models and scripts, with bad candidates, interrupts and a pool."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import dlcomp
import programs
from dlcomp.compiler.options import Options
from dlcomp.compiler.tuning_log import Trial, read
from dlcomp.lowering.toolchain.tools import c_compiler, run_tool
from dlcomp.runtime.measuring.trials import Candidate, Timings, Trials
from dlcomp.runtime.seeded import seeded_inputs
from dlcomp.support.pools import connect
from dlcomp.target.instruction_sets import runnable_targets
from dlcomp.tuning import api
from dlcomp.tuning.builder import Builder
from dlcomp.tuning.measurers import Pool, ThisMachine
from networks import with_weights
from onnx_text import parse
from plain_scripts import product
from programs import invoke

PRODUCT = with_weights(parse("(float[m, 96] x) => (y) { y = MatMul(x, w) }"), w=(96, 128))
X = np.random.default_rng(0).standard_normal((64, 96), np.float32)
QUICK = {"threads": 1, "cost_model": "analytic", "minutes": 600}
"""The time never runs out, so `trials` alone ends a run."""


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """Tuners that share a temporary folder take turns."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)


def trials(path="tuning.jsonl"):
    return [x for x in read(Path(path)) if isinstance(x, Trial)]


def pretend(monkeypatch, kernel_ratio, model_ratio, algorithms=False):
    """Real code is built, checked and run, but the times are made up."""

    class Faked(ThisMachine):
        def submit(self, request, *harnesses):
            found = super().submit(
                replace(request, seconds=0) if harnesses[1:] else request, *harnesses
            )()
            if isinstance(request, Trials):
                found = [replace(x, ratio=kernel_ratio, spread=0.0, samples=24) for x in found]
            elif len(harnesses) == 2:
                ratio = model_ratio if request.replacements else 1.0
                wholes, slots = np.ones_like(found[0].wholes), np.ones_like(found[1].slots)
                found = [
                    Timings(wholes * n, slots, x.operations, x.bytes, x.error)
                    for x, n in zip(found, (1, ratio))
                ]
            return lambda: found

    monkeypatch.setattr(api, "ThisMachine", Faked)
    if not algorithms:
        monkeypatch.setattr("dlcomp.tuning.session.ALGORITHMS_END", 0)


def schedule_of(model, **options):
    text = str(dlcomp.lower(model, "memref", **options))
    return text.partition("dlcomp.schedule = ")[2].partition("\n")[0]


@pytest.mark.filterwarnings("ignore:.*tuned for threads")
def test_a_winner_is_compiled_in_and_near_shapes_start_from_it(monkeypatch):
    pretend(monkeypatch, kernel_ratio=0.5, model_ratio=0.5)
    # Which decisions a kernel has depends on the CPU's registers and caches.
    target = {"target": runnable_targets()[0]}
    # With this seed, the winner changes one that the kernel for the near shape has too.
    first = {"trials": 2, "seed": 1, "plot": "best.svg"}
    result = dlcomp.tune(PRODUCT, inputs={"x": X}, **first, **QUICK, **target)
    assert result.speedup == pytest.approx(2)
    assert "<svg" in Path("best.svg").read_text()
    assert schedule_of(PRODUCT, tuning=result, **target) != schedule_of(PRODUCT, **target)
    tuned = dlcomp.compile(PRODUCT, tuning=result, threads=1, **target)
    for rows in (X, X[:5]):
        np.testing.assert_allclose(tuned(rows), dlcomp.compile(PRODUCT)(rows), atol=1e-5)

    known = len(trials())
    near = dlcomp.tune(PRODUCT, shapes={"x": (72, 96)}, trials=1, seed=5, **QUICK, **target)
    seeded = trials()[known].choices
    assert near.kernels[0].key != result.kernels[0].key
    assert seeded.keys() & result.kernels[0].choices.keys()


def test_a_winner_that_loses_in_the_whole_model_is_not_used(monkeypatch):
    pretend(monkeypatch, kernel_ratio=0.5, model_ratio=1.2)
    result = dlcomp.tune(PRODUCT, inputs={"x": X}, trials=2, **QUICK)
    assert (result.speedup, result.trials) == (1, 2)
    assert schedule_of(PRODUCT, tuning=result) == schedule_of(PRODUCT)


def test_other_algorithms_are_tried_before_schedules(monkeypatch):
    pretend(monkeypatch, kernel_ratio=1.0, model_ratio=1.0, algorithms=True)
    result = dlcomp.tune(PRODUCT, inputs={"x": X}, trials=1, **QUICK)
    *algorithms, schedule = trials()
    assert {(x.status, bool(x.steps)) for x in algorithms} == {("timed", False)}
    assert schedule.steps
    assert result.algorithms == {}


def test_a_killed_run_keeps_its_trials_and_the_next_goes_on(monkeypatch):
    """Without algorithms, since one that won by its time would bring another kernel."""
    onnx.save(PRODUCT, "model.onnx")
    monkeypatch.setattr("dlcomp.tuning.session.ALGORITHMS_END", 0)
    code = "from dlcomp.tuning import session; session.ALGORITHMS_END = 0;"
    code += "from dlcomp.cli.main import main; main()"
    line = "tune model.onnx --shape x=64x96 --threads 1 --minutes 600"
    with subprocess.Popen([sys.executable, "-c", code, *line.split()]) as process:
        while not (Path("tuning.jsonl").exists() and any(x.steps for x in trials())):
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    before = trials()
    with Path("tuning.jsonl").open("a") as log:
        log.write('{"format": "dlcomp.tuning", "version": 1, "ki')
    done = invoke(f"{line} --trials 2 --json")
    assert trials()[: len(before)] == before
    old = {repr(x.steps) for x in before if x.steps}
    assert len({repr(x.steps) for x in trials() if x.steps} - old) == 2
    assert json.loads(done.stdout)["kernels"][0]["trials"] == len(old) + 2


def test_kernels_that_the_log_lacks_come_first(monkeypatch):
    pretend(monkeypatch, kernel_ratio=1.0, model_ratio=1.0)
    text = "(float[64, 96] x) => (y, z) { y = MatMul(x, w)  z = Softmax(y) }"
    model = with_weights(parse(text), w=(96, 128))
    for _ in range(2):
        dlcomp.tune(model, trials=1, **QUICK)
    assert sorted(x.key.partition("_")[0] for x in trials()) == ["contract", "softmax"]


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    model = parse("(float[64] x) => (y) { y = Neg(x) }").SerializeToString()
    builder = Builder(model, Options(), seeded_inputs, 1, tmp_path_factory.mktemp("harness"))
    return builder.version({}, lambda *_: None).harness


def written_in_c(harness, body):
    (kernel,) = harness.defaults
    source = "#include <stdio.h>\n#include <unistd.h>\n"
    source += f"void {kernel}(float *x, volatile float *y) {{ {body} }}"
    run_tool([*c_compiler(), "-shared", "-fPIC", "-o", "k.so", "-xc", "-"], source.encode())
    return Candidate(kernel, Path("k.so").read_bytes())


RIGHT = "for (int i = 0; i < 64; i++) y[i] = -x[i];"


def test_bad_candidates_are_told_apart_and_the_others_are_timed(harness):
    bodies = {
        RIGHT: "timed",
        RIGHT.replace("64", "63"): "wrong",
        "*(volatile int *)0 = 1;": "crashed",
        RIGHT + "y[7] *= 1.01f;": "wrong",
        "static int calls; if (calls++) _exit(3);" + RIGHT: "crashed",
        RIGHT + ";": "timed",
    }
    request = Trials([written_in_c(harness, body) for body in bodies])
    endless = Trials([written_in_c(harness, "for (;;);")], timeout=0.01)
    with closing(ThisMachine("host")) as measurer:
        assert [x.status for x in measurer.submit(request, harness)()] == list(bodies.values())
        assert [x.status for x in measurer.submit(endless, harness)()] == ["hung"]


def test_a_script_is_tuned_in_the_space_of_auto():
    result = dlcomp.tune(product, X, X.T.copy(), trials=2, **QUICK)
    assert [x.status for x in trials()][:2] == ["timed"] * 2
    assert product.schedule(X, X.T).tuned(result, threads=1).steps[0]["do"] == "autowith"
    tuned = product.compile(X, X.T, tuning=result, threads=1)
    np.testing.assert_allclose(tuned(X, X.T), X @ X.T, atol=1e-4)
    with pytest.warns(UserWarning, match="no schedule for product with these types"):
        product.schedule(X[:3], X.T).tuned(result, threads=1)


def test_an_author_declares_a_space_and_only_its_legal_part_is_tried():
    Path("kernels.py").write_text(
        """
from dlcomp.script import script

@script
def running(a):
    for i in range(1, len(a)):
        for j in range(a.shape[1]):
            a[i, j] += a[i - 1, j]

def space(s, choose):
    s = s.split("j", choose("width", [16, 8]))
    return s.vectorize(choose("lanes", ["j_inner", "i"]))
"""
    )
    line = "tune kernels.py --schedule space --shape a=32x64 --threads 1 --cost-model measured"
    assert "1 trials" in invoke(f"{line} --minutes 600").stdout
    assert {tuple(x.choices.items()) for x in trials()} == {(("width", 8),)}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"minutes": -1}, "minutes must be"),
        ({"search": "luck"}, "search must be 'genetic'"),
        ({"plot": "best.doc"}, "format of the plot"),
        ({"output": "absent/log"}, "cannot write"),
        ({"inputs": {"z": X}}, "'z'"),
        ({"schedule": print}, "for a script"),
        ({"target": "aarch64" if os.uname().machine == "x86_64" else "x86-64"}, "cannot run code"),
    ],
)
def test_bad_arguments(keywords, message):
    with pytest.raises(dlcomp.DlcompError, match=message):
        dlcomp.tune(PRODUCT, **QUICK | keywords)


def test_a_pool_loses_no_trial_when_a_worker_is_killed(harness, monkeypatch):
    from distributed import LocalCluster

    with ExitStack() as stack:
        local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
        address = stack.enter_context(LocalCluster(n_workers=0, **local)).scheduler_address
        flags = ["--no-nanny", "--no-dashboard", "--nthreads=1", "--host=127.0.0.1"]
        workers = {}
        for _ in range(2):
            command = [sys.executable, "-m", "distributed.cli.dask_worker", address, *flags]
            worker = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(worker.kill)
            workers[worker.pid] = worker
        with connect(address) as client:
            client.wait_for_workers(2, timeout=60)
        with pytest.raises(dlcomp.DlcompError, match="none of the 2 workers"):
            Pool(address, "aarch64" if os.uname().machine == "x86_64" else "x86-64")

        # The first time that it runs, this says whose worker it is in, and waits to be killed.
        tell = 'FILE *f = fopen("pid", "wx"); int worker = getppid();'
        tell += 'if (f) fprintf(f, "%d", worker), fclose(f);'
        tell += "while (f && getppid() == worker) usleep(1000);"
        candidates = [written_in_c(harness, tell + RIGHT), written_in_c(harness, "")]
        with closing(Pool(address, "host")) as pool:
            assert pool.capacity == 2
            answer = pool.submit(Trials(candidates), harness)
            assert programs.eventually(lambda: Path("pid").exists() and Path("pid").read_text())
            workers[int(Path("pid").read_text())].send_signal(signal.SIGKILL)
            assert [x.status for x in answer()] == ["timed", "wrong"]
            assert pool.capacity == 1
        monkeypatch.setattr("dlcomp.tuning.session.ALGORITHMS_END", 0)
        result = dlcomp.tune(PRODUCT, inputs={"x": X}, trials=2, scheduler=address, **QUICK)
    assert result.trials == 2
    assert {x.status for x in trials()} == {"timed"}
