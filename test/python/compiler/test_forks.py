"""A fork while another thread is at work."""

from programs import run_python


def test_a_fork_during_a_late_compile_harms_neither_side():
    code = """
        import os, signal, sys, threading, dlcomp
        from dlcomp.compiler import driver
        from onnx_text import parse
        model = dlcomp.compile(parse("(float[] x) => (y) { y = Neg(x) }"), cache=False)
        begun, forked, run_job = threading.Event(), threading.Event(), driver.run_job
        driver.run_job = lambda *job: (begun.set(), forked.wait(), run_job(*job))[-1]
        (thread := threading.Thread(target=lambda: print(model([1])))).start()
        begun.wait()
        if not (child := os.fork()):
            signal.alarm(60)
            driver.run_job = run_job
            sys.exit(model([[2]]).item() != -2)  # This runs the handlers of `atexit`.
        print(os.waitpid(child, 0)[1])
        forked.set()
        thread.join()"""
    assert run_python(code) == "0\n[-1.]"


def test_a_fork_does_not_keep_the_tuners_turn(tmp_path):
    code = f"""
        import os, signal, tempfile
        from dlcomp.runtime.measuring.measurer import using_the_cores
        tempfile.tempdir = "{tmp_path}"
        signal.alarm(60)
        theirs, ours = os.pipe()
        with using_the_cores(alone=True):
            if not os.fork():
                os.close(ours), os.read(theirs, 1), os._exit(0)
        with using_the_cores(alone=True):
            print("had")"""
    assert run_python(code) == "had"


def test_a_busy_forked_child_dies_with_its_parent():
    code = """
        import os, worker_jobs
        from dlcomp.runtime.children import Child
        child = Child(lambda _, report: worker_jobs.hang(report))
        child.call(None, lambda *step: step and (print("busy", flush=True), os._exit(0)))"""
    assert run_python(code) == "busy"  # A child that lived would hold the output open.
