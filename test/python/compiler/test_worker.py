"""The process that compiles."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import worker_jobs as jobs
from dlcomp import CompilerFault, DlcompError
from dlcomp.compiler.workers import isolation, progress
from programs import eventually, run_python


def ask(job, **options):
    return isolation.run_isolated(job, lambda step, share: None, **options)


def is_dead(pid):
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_worker_is_kept_warm_unless_told_otherwise():
    pid = ask(jobs.identify)
    assert pid != os.getpid()
    assert ask(jobs.identify, reuse=False) == pid
    assert is_dead(pid)


def test_a_worker_keeps_no_garbage_of_its_first_job_or_of_later_ones():
    isolation.stop_idle_workers()
    assert [ask(jobs.leave_a_cycle) for _ in range(3)] == [0, 0, 0]


def test_a_worker_is_replaced_when_the_compiler_is_edited(monkeypatch):
    pid = ask(jobs.identify)
    monkeypatch.setattr(isolation, "compiler_digest", lambda: "edited")
    assert ask(jobs.identify) != pid


def test_a_warm_worker_follows_the_callers_folder_and_environment(tmp_path, monkeypatch):
    ask(jobs.identify)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CC", "other-cc")
    assert ask(jobs.surroundings) == (str(tmp_path), "other-cc")
    monkeypatch.delenv("CC")
    assert ask(jobs.surroundings)[1] is None


def test_a_refusal_arrives_as_it_was_raised():
    with pytest.raises(DlcompError, match="no such operator\nhint: use another") as caught:
        ask(jobs.refuse)
    assert not isinstance(caught.value, CompilerFault)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (jobs.divide, "(?s)failed during folding.*in divide.*ZeroDivisionError"),
        (jobs.abort, r"crashed during fusing \(Abort.*\nassertion failed"),
    ],
)
def test_a_breakdown_is_a_fault_and_the_next_job_works(job, message):
    with pytest.raises(CompilerFault, match=message):
        ask(job)
    assert not is_dead(ask(jobs.identify))


def test_an_interrupt_kills_the_worker():
    def interrupt(step, share):
        if step.isdigit():
            raise KeyboardInterrupt(step)

    with pytest.raises(KeyboardInterrupt) as caught:
        isolation.run_isolated(jobs.hang, interrupt)
    assert is_dead(*caught.value.args)


def test_a_busy_worker_dies_with_its_parent():
    code = """
        import os, worker_jobs
        from dlcomp.compiler.workers.isolation import run_isolated
        def vanish(step, share):
            if step.isdigit():
                print(step, flush=True)
                os._exit(0)
        run_isolated(worker_jobs.hang, vanish)"""
    pid = int(run_python(code))
    assert eventually(lambda: is_dead(pid))


def test_threads_get_their_own_answers_and_workers_outlive_them():
    with ThreadPoolExecutor(4) as callers:
        pids = list(callers.map(ask, [jobs.identify] * 8))
    assert ask(jobs.identify) in pids


def test_a_forked_child_leaves_its_parents_worker_alone():
    code = """
        import os, sys, worker_jobs
        from dlcomp.compiler.workers.isolation import run_isolated
        def worker():
            return run_isolated(worker_jobs.identify, lambda step, share: None)
        parents = worker()
        if not (child := os.fork()):
            sys.exit(worker() == parents)
        print(os.waitpid(child, 0)[1], worker() == parents)"""
    assert run_python(code) == "0 True"


@pytest.mark.parametrize(
    ("terminal", "quiet_seconds", "shown"), [(True, 0, True), (True, 1e9, False), (False, 0, False)]
)
def test_progress_is_for_long_compiles_on_a_terminal(
    terminal, quiet_seconds, shown, monkeypatch, capsys
):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    with progress.show_progress() as report:
        report("fusing", 0.5)
    assert ("fusing" in capsys.readouterr().err) == shown
