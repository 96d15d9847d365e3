"""Unmodified JAX programs give on Hilo what they give on JAX's cpu back end."""

import re
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sweep
from jax import lax, random
from jax.sharding import NamedSharding, PartitionSpec

MATRIX = np.random.default_rng(0).normal(size=(6, 6)).astype(np.float32)
POSITIVE = MATRIX @ MATRIX.T + np.eye(6, dtype=np.float32)


def agrees(function, *arguments, tolerance=1e-5):
    results = {}
    for platform in ("hilo", "cpu"):
        (device,) = jax.devices(platform)
        with jax.default_device(device):
            results[platform] = jax.tree.leaves(function(*arguments))
        assert all(x.devices() == {device} for x in results[platform])
    for got, expected in zip(results["hilo"], results["cpu"], strict=True):
        np.testing.assert_allclose(got, expected, tolerance, tolerance, strict=True)


def layer(w, x):
    return jnp.tanh(x @ w).sum()


def recurrent(w, xs):
    return lax.scan(lambda h, x: (jnp.tanh(w @ h + x), h.sum()), xs[0], xs)[1].sum()


def collatz_steps(n):
    def step(state):
        n, count = state
        return lax.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

    return lax.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]


def test_hilo_is_the_default_back_end():
    assert jax.default_backend() == "hilo"
    assert [(d.platform, d.device_kind) for d in jax.devices()] == [("hilo", "cpu")]


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(layer, id="eager"),
        pytest.param(jax.jit(layer), id="jit"),
        pytest.param(jax.jit(jax.value_and_grad(layer, (0, 1))), id="grad"),
        pytest.param(jax.jit(jax.vmap(jax.grad(layer), (None, 0))), id="vmap"),
        pytest.param(jax.jit(recurrent), id="scan"),
        pytest.param(jax.jit(jax.grad(jax.checkpoint(recurrent))), id="grad_of_scan"),
        pytest.param(jax.jit(lambda w, x: (w, x, w, 1.5, {})), id="arguments_as_results"),
    ],
)
def test_transformation(function):
    agrees(function, MATRIX / 3, POSITIVE / 9)


def test_cond_and_while():
    assert jax.jit(collatz_steps)(27) == 111
    assert jax.jit(jax.vmap(collatz_steps))(np.array([1, 6, 27])).tolist() == [0, 8, 111]
    choose = jax.jit(lambda i, x: lax.switch(i, (jnp.sin, jnp.square, jnp.negative), x))
    for i in (-1, 1, 7):
        agrees(choose, i, MATRIX)


@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_random(generator):
    @jax.jit
    def draw(seed):
        a, b, c = random.split(random.key(seed, impl=generator), 3)
        return random.bits(a, (5, 7)), random.uniform(b, (9,)), random.permutation(c, 20)

    agrees(draw, 42, tolerance=0)


@jax.jit
def linear_algebra(a, positive):
    q, r = jnp.linalg.qr(a)
    values, vectors = jnp.linalg.eigh(positive)
    u, s, vh = jnp.linalg.svd(a)
    factors = jnp.linalg.solve(positive, a), jnp.linalg.cholesky(positive), abs(r), values, s
    return factors, q @ r, vectors * values @ vectors.T, u * s @ vh


def test_linear_algebra():
    agrees(linear_algebra, MATRIX, POSITIVE, tolerance=1e-4)


def test_argmax_and_argmin_give_the_first_nan():
    x = np.ones((70, 90), np.float32)
    x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    agrees(jax.jit(lambda x: [(x.argmax(axis), x.argmin(axis)) for axis in (None, 0, 1)]), x)


@pytest.mark.skipif(not hasattr(lax, "fma"), reason="this JAX has no lax.fma")
def test_fma_rounds_once():
    fma = jax.jit(lax.fma)
    ulp = 2.0**-23
    # The first product is a tie in f32, which an addend that f64 loses must break either way.
    a = np.float32([1 + 2**-12, 1 + 2**-12, 1 + ulp, 3e38, np.inf, -0.0])
    b = np.float32([1 + 2**-12, 1 + 2**-12, 1 - ulp, 2, 1, 1])
    c = np.float32([2**-80, -(2**-80), -1, -3e38, 1, -0.0])
    expected = np.float32([1 + 2**-11 + ulp, 1 + 2**-11, -(ulp**2), 3e38, np.inf, -0.0])
    assert np.asarray(fma(a, b, c)).tobytes() == expected.tobytes()


def test_a_mesh_of_one_device():
    mesh = jax.make_mesh((1,), ("i",))
    rows = PartitionSpec("i")
    x = jax.device_put(MATRIX, NamedSharding(mesh, rows))
    total = jax.shard_map(lambda x: lax.psum(x, "i"), mesh=mesh, in_specs=rows, out_specs=rows)
    np.testing.assert_array_equal(jax.jit(total)(x), MATRIX)
    np.testing.assert_array_equal(jax.pmap(lambda x: lax.pmax(x, "i"), "i")(MATRIX[:1]), MATRIX[:1])


def test_threads():
    add = jax.jit(jnp.add, donate_argnums=0)

    def count(size):
        total = jnp.zeros(size, jnp.int32)  # Each size compiles programs of its own.
        for i in range(200):
            total = add(total, shared[i % 2])
            if i % 50 == 0:
                assert np.asarray(total)[-1] == 3 * (i // 2) + 1
        return np.unique(np.asarray(total)).tolist()

    shared = jnp.array(1), jnp.array(2)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(count, [1, 5, 5, 300, 300, 1 << 20])) == [[300]] * 6


def test_a_sample_of_the_sweep():
    passed, faults = sweep.sweep(sweep.choose(sample=100))
    assert faults == []
    assert passed > 40


def test_training_gives_the_same_losses(python, examples):
    def losses(**where):
        printed = python(examples / "train.py", **where).stdout
        return [float(loss) for loss in re.findall(r"loss (\S+)", printed)]

    expected = losses(platforms="cpu")
    assert expected[-1] < expected[0] * 0.8
    for platform in ("cpu", "rocm-sim"):
        np.testing.assert_allclose(losses(flags=f"--platform={platform}"), expected, rtol=1e-4)
