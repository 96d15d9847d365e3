"""Runs the tests on the package in build/python, or on the installed one if there is one."""

import os
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

if not find_spec("hilo"):
    sys.path.append(str(ROOT / "build" / "python"))
    os.environ["PYTHONPATH"] = sys.path[-1]
TOOLS = Path(find_spec("hilo").origin).parent / "bin"
os.environ["PATH"] += os.pathsep + str(TOOLS)
os.environ["JAX_PLATFORMS"] = "hilo,cpu"
os.environ.pop("HILO_FLAGS", None)


@pytest.fixture
def python(tmp_path):
    """Runs a script in a new process, since a process reads HILO_FLAGS only once."""

    def run(script, *arguments, flags="", platforms="hilo", status=0):
        if isinstance(script, str):
            source, script = textwrap.dedent(script), tmp_path / "script.py"
            script.write_text(source)
        done = subprocess.run(
            [sys.executable, script, *map(str, arguments)],
            env=os.environ | {"HILO_FLAGS": flags, "JAX_PLATFORMS": platforms},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def examples():
    return ROOT / "docs" / "examples"
