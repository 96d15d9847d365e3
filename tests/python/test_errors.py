"""Every failure is an exception, after which the process goes on."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.errors import JaxRuntimeError


def test_more_than_the_machine_has():
    huge = jax.jit(lambda x: jnp.broadcast_to(x, (1 << 24, 1 << 24)))(1.0)
    with pytest.raises(JaxRuntimeError, match="RESOURCE_EXHAUSTED.*Out of memory"):
        huge.block_until_ready()
    with pytest.raises(JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        np.asarray(huge[0, :2])  # What is computed from a failure fails too.
    assert jnp.arange(4).sum() == 6


@pytest.mark.parametrize("platform", ["cpu", "rocm-sim"])
def test_out_of_memory_and_then_more_work(python, platform):
    script = """
        import jax, jax.numpy as jnp, numpy as np

        device = jax.devices()[0]
        assert device.memory_stats()["bytes_limit"] == 1 << 20
        kept = jax.device_put(np.ones(1024, np.float32))
        for too_large in (lambda: jnp.outer(kept, kept), lambda: jax.device_put(np.ones(1 << 20))):
            try:
                np.asarray(too_large())
            except jax.errors.JaxRuntimeError as error:
                print(str(error).splitlines()[0])
            assert device.memory_stats()["bytes_in_use"] == kept.nbytes
        print(kept.sum())
    """
    flags = f"--platform={platform} --memory_limit=1MiB"
    *errors, total = python(script, flags=flags).stdout.splitlines()
    assert len(errors) == 2
    assert all(e.startswith("RESOURCE_EXHAUSTED: Out of memory allocating 4194304") for e in errors)
    assert total == "1024.0"


def test_an_unknown_custom_call_is_refused_by_name():
    call = jax.ffi.ffi_call("my_kernel", jax.ShapeDtypeStruct((2,), jnp.float32))
    with pytest.raises(JaxRuntimeError, match="my_kernel"):
        call(np.ones(2, np.float32))
    assert jnp.arange(4).sum() == 6


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--platform=tpu", "unknown platform"),
        ("--detect_nans=fail", "--detect_nans"),
        ("--num_replicas=2", "--num_replicas is for hilo-run"),
        ("--outputs=x.npz", "--outputs is for one run of one module"),
    ],
)
def test_bad_flags(python, flags, message):
    done = python("import jax; jax.devices()", flags=flags, status=1)
    assert message in done.stderr


def test_a_jax_that_is_too_old_or_has_changed(monkeypatch):
    from hilo import _jax

    with monkeypatch.context() as patch:
        patch.setattr(jax, "__version_info__", (0, 4, 30))
        with pytest.raises(RuntimeError, match="Hilo does not work with jax .*tested with"):
            _jax.register_plugin()
    monkeypatch.setattr(_jax, "_teach_lowering", _jax._teach_lowering.__wrapped__)  # Uncached.
    monkeypatch.delattr("jax._src.interpreters.mlir._platforms_with_donation")
    with pytest.raises(RuntimeError, match="Hilo does not work with jax .*_with_donation"):
        _jax.register_plugin()
