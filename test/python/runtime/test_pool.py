"""The thread pool and the limits that size it."""

import ast
import ctypes.util
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import worker_jobs
from dlcomp.runtime import _native
from dlcomp.runtime.children import Child
from programs import eventually, run_python
from standins import load, program, spec


def counter(threads):
    """counter(threads)(count, regions) says how often each index was visited."""
    helpers = """
        static void visit(void *visits, int64_t begin, int64_t end, int64_t thread) {
          while (begin < end) ((_Atomic int *)visits)[begin++]++;
        }"""
    body = """
        const int64_t *count = in[0].data, *regions = in[1].data;
        void *visits = memset(dlcomp_rt_alloc(c, 0, 4, 1, count), 0, 4 * *count);
        for (int i = 0; i < *regions; i++) dlcomp_rt_parallel(c, visit, visits, *count);
        dlcomp_rt_output(c, 0, visits, visits, 4, 1, count);"""
    inputs = [spec("count", "int64"), spec("regions", "int64")]
    return load(program(body, inputs, [spec("visits", "int32", None)], helpers=helpers), threads)


def meeting():
    """Two tasks that each wait for the other, then halve the smallest normal float."""
    helpers = """
        typedef struct { _Atomic int arrived; float halves[2]; } room;
        static void meet(void *closure, int64_t begin, int64_t end, int64_t thread) {
          room *r = closure;
          r->arrived++;
          for (int i = 0; i < 60000 && r->arrived < 2; i++) usleep(1000);
          volatile float tiny = 0x1p-126f;
          r->halves[begin] = r->arrived == 2 ? tiny / 2 : -1;
        }"""
    body = """
        room r = {0};
        int64_t two = 2;
        dlcomp_rt_parallel(c, meet, &r, 2);
        dlcomp_rt_output(c, 0, 0, r.halves, 4, 1, &two);"""
    return load(program(body, [], [spec("halves", "int32", 2)], helpers=helpers), 2)


DENORMALS = [0x00400000] * 2


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_every_index_is_covered_once(threads):
    model = counter(threads)
    for count in (0, 1, 2, 7, 63, 64, 65, 1000, 10007):
        assert model(count, 200).tolist() == [200] * count


@pytest.mark.parametrize("threads", [1, 3])
def test_each_thread_has_its_own_part_of_the_scratch(threads):
    helpers = """
        static void count(void *scratch, int64_t begin, int64_t end, int64_t thread) {
          int64_t *mine = (int64_t *)scratch + 8 * thread, before = *mine;
          usleep(100);
          *mine = before + end - begin;
        }"""
    body = f"""
        int64_t shape[] = {{{threads}, 8}};
        void *scratch = memset(dlcomp_rt_scratch(c, 0, 64), 0, 64 * {threads});
        dlcomp_rt_parallel(c, count, scratch, 1000);
        dlcomp_rt_output(c, 0, 0, scratch, 8, 2, shape);"""
    outputs = [spec("counts", "int64", threads, 8)]
    assert load(program(body, [], outputs, helpers=helpers), threads)().sum() == 1000


def test_callers_can_share_a_model():
    model = counter(2)
    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(lambda count: model(count, 100), range(200)))
    assert [result.tolist() for result in results] == [[100] * count for count in range(200)]


def test_workers_sleep_when_idle_and_wake_when_needed():
    def threads_awake():
        tasks = Path("/proc/self/task").iterdir()
        return sum("State:\tR" in (task / "status").read_text() for task in tasks)

    model = meeting()
    for _ in range(2):
        assert model().tolist() == DENORMALS
        assert eventually(lambda: threads_awake() == 1)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="sets x86's flush-to-zero bit")
def test_the_callers_floating_point_mode_is_neither_used_nor_changed():
    code = """
        import numpy as np, standins, test_pool
        flush = "__attribute__((constructor)) void flush() { __builtin_ia32_ldmxcsr(0x9fc0); }"
        standins.load(standins.program("", helpers=flush))
        print(test_pool.meeting()().tolist(), (np.float32(2**-126) / 2).view(np.int32))"""
    assert run_python(code) == f"{DENORMALS} 0"


def test_a_child_forked_during_a_run_gets_workers_of_its_own():
    code = """
        import os, threading, test_pool
        busy, model, forks = test_pool.counter(2), test_pool.meeting(), []
        def keep_busy():
            while len(forks) < 5:
                busy(1000, 1000)
        threading.Thread(target=keep_busy).start()
        for _ in range(5):
            if not (child := os.fork()):
                os._exit(model().tolist() != test_pool.DENORMALS or busy(9, 3).tolist() != [3] * 9)
            forks.append(os.waitpid(child, 0)[1])
        print(forks)"""
    assert run_python(code) == str([0] * 5)


def test_the_default_respects_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert counter(None).threads == 1
    finally:
        os.sched_setaffinity(0, allowed)


def fake_root(root, membership, files):
    paths = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (paths | {"proc/self/cgroup": membership}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return str(root)


V1_PERIOD = {"cpu/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/", {"cpu.max": "max 100000"}, np.inf),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "100000 100000"}, 1),
        ("0::/a", {"b/cpu.max": "100000 100000"}, np.inf),
        ("3:cpu,cpuacct:/docker/1", V1_PERIOD | {"cpu/cpu.cfs_quota_us": 100000}, 1),
        ("3:cpu,cpuacct:/", V1_PERIOD | {"cpu/cpu.cfs_quota_us": -1}, np.inf),
        ("3:cpuset:/", V1_PERIOD | {"cpu/cpu.cfs_quota_us": 100000}, np.inf),
        ("nonsense", {}, np.inf),
    ],
)
def test_cpu_quotas_are_read(tmp_path, membership, files, limit):
    cpus = _native.available_cpus(fake_root(tmp_path, membership, files))
    assert cpus == min(limit, len(os.sched_getaffinity(0)))


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/a", "a/memory.max"), ("4:memory:/a", "memory/a/memory.limit_in_bytes")],
)
def test_memory_limits_are_read(tmp_path, membership, file):
    assert _native.available_memory(fake_root(tmp_path, membership, {file: 12345})) == 12345


ALLOWED = sorted(os.sched_getaffinity(0))
several_cpus = pytest.mark.skipif(len(ALLOWED) < 2, reason="needs two CPUs")


def placed(before_import="", call="work()"):
    """The default count of threads, and the CPUs of the one worker that `call` starts."""
    code = f"""
        import ctypes, os, threading
        def pin(): os.sched_setaffinity(0, {ALLOWED[:1]})
        {before_import}
        import test_pool
        model, found = test_pool.counter(2), []
        def work():
            found[:] = [test_pool._native.available_cpus()]
            before = set(os.listdir("/proc/self/task"))
            model(100, 1)
            workers.update(set(os.listdir("/proc/self/task")) - before)
        workers = set()
        {call}
        print([*found, *(sorted(os.sched_getaffinity(int(x))) for x in workers)])"""
    return ast.literal_eval(run_python(code))


@several_cpus
def test_workers_do_not_inherit_the_cpu_of_a_bound_thread():
    call = "t = threading.Thread(target=lambda: (pin(), work())); t.start(); t.join()"
    assert placed(call=call) == [_native.available_cpus(), ALLOWED]


@several_cpus
def test_workers_spread_out_once_the_process_may():
    call = f"work(); os.sched_setaffinity(0, {ALLOWED}); work()"
    assert placed("pin()", call) == [_native.available_cpus(), ALLOWED]


@several_cpus
@pytest.mark.skipif(not ctypes.util.find_library("gomp"), reason="needs OpenMP")
def test_the_cpus_that_openmp_took_from_the_main_thread_count():
    bind = "os.environ['OMP_PROC_BIND'] = 'true'; ctypes.CDLL('libgomp.so.1')"
    assert placed(bind) == [_native.available_cpus(), ALLOWED]
    assert placed(f"pin(); {bind}") == [1, ALLOWED[:1]]


@several_cpus
def test_a_child_process_does_not_inherit_the_cpu_of_a_bound_thread():
    def start():
        os.sched_setaffinity(0, ALLOWED[:1])
        return Child()

    with ThreadPoolExecutor(1) as thread:
        child = thread.submit(start).result()
    assert child.call(worker_jobs.count_cpus) == len(ALLOWED)
    child.stop()


@several_cpus
def test_a_confined_process_stays_confined():
    assert placed("pin()") == [1, ALLOWED[:1]]
