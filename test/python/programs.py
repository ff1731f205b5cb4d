"""Runs the programs that tests need, and waits for them."""

import os
import shutil
import subprocess
import sys
import sysconfig
import textwrap
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from dlcomp.cli.main import main


def script(name):
    """One that pip installed with this Python."""
    return str(Path(sysconfig.get_path("scripts"), name))


def missing(what):
    """CI installs all that the tests need, so there nothing is skipped."""
    (pytest.fail if os.environ.get("DLCOMP_TEST_ALL") else pytest.skip)(f"needs {what}")


def require(name):
    return shutil.which(name) or missing(name)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def dlcomp(*arguments, **options):
    return run(script("dlcomp"), *arguments, **options)


def invoke(line, status=0):
    """Runs the `dlcomp` command in this process, which is quicker and sees what is patched."""
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def run_python(code):
    """Runs `code` in a new process that can import the tests' modules; returns what it printed."""
    changes = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    return run(sys.executable, "-c", textwrap.dedent(code), env=os.environ | changes).strip()


def eventually(condition):
    """The deadline only keeps a broken build from hanging."""
    deadline = time.monotonic() + 60
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return met
