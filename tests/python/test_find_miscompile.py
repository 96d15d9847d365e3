"""hilo.find_miscompile, on the XLA that is installed."""

import hilo
import jax
import jax.numpy as jnp
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def on_xla():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def round_trip(x):
    return jnp.log(jnp.exp(x)) * 2


def test_names_the_pass_and_the_line():
    x = np.float32([1, 2, 100, 3])
    if np.isinf(jax.jit(round_trip)(x)[2]):
        pytest.skip("this XLA no longer cancels log(exp(x))")
    found = hilo.find_miscompile(round_trip, x)
    assert (found.pass_name, found.verdict) == ("algsimp", "changed_value")
    assert (found.source_file, found.source_line) == (
        __file__,
        round_trip.__code__.co_firstlineno + 1,
    )
    assert "inf became 100" in repr(found)
    assert "f32[1]" in found.before and " log(" in found.before and " log(" not in found.after


def test_looks_before_the_passes_too():
    def shift(x):
        return 1 / (x + np.float32(0))

    x = np.float32([-0.0, 2])
    if jax.jit(shift)(x)[0] > 0:
        pytest.skip("this XLA keeps x + 0")
    found = hilo.find_miscompile(shift, x)
    assert found.pass_name in ("conversion", "algsimp")
    assert "inf became -inf" in found.explanation


def test_rounding_is_no_finding():
    def layer(x, w):
        return jax.nn.softmax(x @ w / 3).sum(0) + round_trip(x[0, 0])

    random = np.random.default_rng(0)
    x, w = random.standard_normal((2, 40, 40), np.float32)
    assert hilo.find_miscompile(layer, x, w=w) is None


def test_refuses_a_call_on_hilo():
    x = jax.device_put(np.float32([1]), jax.devices("hilo")[0])
    with pytest.raises(ValueError, match="would run on Hilo"):
        hilo.find_miscompile(round_trip, x)
