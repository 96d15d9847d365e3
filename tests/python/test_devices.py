"""The plugin with several devices, in one process and in several. Each test starts its own."""

import os
import re
import shutil
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).resolve().parent
needs_mpi = pytest.mark.skipif(not shutil.which("mpirun"), reason="mpirun is not installed")


@pytest.fixture
def devices(monkeypatch):
    return lambda count: monkeypatch.setenv("JAX_NUM_CPU_DEVICES", str(count))


@pytest.fixture
def two_processes(tmp_path):
    """Runs a script with --coordinator=ADDRESS on this machine's loopback."""

    def run(script):
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        launcher = [HERE.parent / "mpi" / "mpirun", "-n", "2"]
        return subprocess.run(
            [*launcher, sys.executable, script, f"--coordinator=127.0.0.1:{port}"],
            env=os.environ | {"JAX_PLATFORMS": "hilo"},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=200,
        )

    return run


@pytest.mark.parametrize("flags", ["", "--platform=cuda-sim"])
def test_programs_on_four_devices(python, devices, flags):
    devices(4)
    script = f"""
        import jax, pytest

        jax.devices()  # Before conftest.py takes HILO_FLAGS away.
        raise SystemExit(pytest.main(["-q", "-pno:cacheprovider", "{HERE}/on_four_devices.py"]))
    """
    python(script, flags=flags, platforms="hilo,cpu")


def test_the_flag_of_xla_sets_the_number_of_devices(python, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_force_host_platform_device_count=3")
    assert python("import jax; print(len(jax.devices('hilo')))").stdout == "3\n"


def test_a_nan_is_named_by_its_device_and_its_global_index(python, devices):
    devices(4)
    script = """
        import jax, jax.numpy as jnp, numpy as np
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

        mesh = Mesh(np.array(jax.devices())[[3, 0, 1, 2]].reshape(2, 2), ("x", "y"))
        values = np.ones((8, 6), np.float32)
        x = jax.device_put(values.copy(), NamedSharding(mesh, P("x", "y")))
        total = jax.jit(lambda x: jnp.log(x).sum())
        print(total(x))
        values[5, 4] = -2
        total(jax.device_put(values, x.sharding))
    """
    done = python(script, flags="--detect_nan=fail --reference_platform=interpreter", status=1)
    assert done.stdout == "0.0\n"
    assert re.search(r"was made by log\S* at \S*script.py:8, on device 2\n", done.stderr)
    assert "log(-2) = nan" in done.stderr
    assert "[5, 4] of the whole array, which is [1, 1] of its shard f32[4,3]" in done.stderr


def losses_of(output):
    return [float(loss) for loss in re.findall(r"loss (\S+)", output)]


@needs_mpi
def test_the_manuals_transformer_has_the_losses_of_one_device(
    python, devices, two_processes, examples
):
    example = examples / "sharded_transformer.py"
    expected = losses_of(python(example, "--mesh", 1, 1).stdout)
    assert len(expected) == 5
    assert expected[-1] < expected[0]
    devices(4)
    in_one = python(example).stdout
    np.testing.assert_allclose(losses_of(in_one), expected, atol=2e-4)
    held, weights = map(int, re.search(r"holds (\d+) of (\d+)", in_one).groups())
    assert held * 4 == weights
    devices(2)
    in_two = two_processes(example)
    assert (in_two.returncode, in_two.stdout) == (0, in_one), in_two.stderr


def script_for_two(tmp_path, examples, body):
    prelude = f"""
        import sys
        import jax, numpy as np
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

        sys.path.append("{examples}")
        from sharded_transformer import distribute, join_processes

        join_processes(sys.argv[1].removeprefix("--coordinator="))
        assert [d.process_index for d in jax.devices()] == [0, 0, 1, 1]
        mesh = Mesh(np.array(jax.devices())[[2, 0, 3, 1]], ("x",))
        x = distribute(np.arange(1 << 18) % 3, mesh, P("x"))
    """
    script = tmp_path / "script.py"
    script.write_text(textwrap.dedent(prelude) + textwrap.dedent(body))
    return script


@needs_mpi
def test_a_process_finishes_its_runs_before_it_exits(devices, two_processes, tmp_path, examples):
    devices(2)
    body = """
        whole = NamedSharding(mesh, P())
        reverse = jax.jit(lambda x: x[::-1], out_shardings=whole).lower(x).compile()
        if jax.process_index() == 0:
            import time
            time.sleep(0.5)  # The other process comes to its end meanwhile.
            print(np.asarray(reverse(x))[:4], jax.numpy.arange(3).sum())
        else:
            reverse(x)
    """
    done = two_processes(script_for_two(tmp_path, examples, body))
    assert (done.returncode, done.stdout) == (0, "[0 2 1 0] 3\n"), done.stderr


@needs_mpi
def test_a_process_that_has_ended_is_named(devices, two_processes, tmp_path, examples):
    devices(2)
    done = two_processes(
        script_for_two(tmp_path, examples, "if jax.process_index() == 0: print(x.sum())")
    )
    assert done.returncode != 0
    assert "is waiting for process 1, which has ended" in done.stderr
