"""Runs the programs that tests need beside Python."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest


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
