"""Attention and other sums over all pairs, as JAX programs write them, store no pairs."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import Array, lax

Attention = Callable[[Array, Array, Array], Array]


def scores(q: Array, k: Array) -> Array:
    return jnp.einsum("bqhd,bkhd->bhqk", q, k) / jnp.sqrt(q.shape[-1])


def mix(shares: Array, v: Array) -> Array:
    return jnp.einsum("bhqk,bkhd->bqhd", shares, v)


def causal(q: Array) -> Array:
    return jnp.tril(jnp.ones((q.shape[1], q.shape[1]), bool))


def grouped(q: Array, k: Array, v: Array) -> Array:
    return jax.nn.dot_product_attention(q, k[:, :, :2], v[:, :, :2], is_causal=True)


def grouped_by_hand(q: Array, k: Array, v: Array) -> Array:
    b, t, h, d = q.shape
    logits = jnp.einsum("btkgd,bskd->bkgts", q.reshape(b, t, 2, -1, d), k[:, :, :2])
    shares = jax.nn.softmax(jnp.where(causal(q), logits.reshape(b, h, t, t), -jnp.inf))
    heads = jnp.einsum("bkgts,bskd->btkgd", shares.reshape(logits.shape), v[:, :, :2])
    return heads.reshape(q.shape)


def repeated_heads(q: Array, k: Array, v: Array) -> Array:
    k, v = (jnp.repeat(x[:, :, :2], 2, axis=2) for x in (k, v))
    return mix(jax.nn.softmax(scores(q, k)), v)


def window_and_lengths(q: Array, k: Array, v: Array) -> Array:
    lengths = jnp.full(len(q), q.shape[1] - 5)
    return jax.nn.dot_product_attention(
        q, k, v, local_window_size=(20, 3), key_value_seq_lengths=lengths
    )


def additive_mask_and_slopes(q: Array, k: Array, v: Array) -> Array:
    places = jnp.arange(q.shape[1])
    slopes = 0.5 ** jnp.arange(1, q.shape[2] + 1)[:, None, None] * (places - places[:, None])
    return mix(jax.nn.softmax(scores(q, k) + slopes + jnp.where(causal(q), 0, -1e9)), v)


def soft_cap(q: Array, k: Array, v: Array) -> Array:
    return mix(jax.nn.softmax(5 * jnp.tanh(scores(q, k) / 5), where=causal(q)), v)


def dropout(q: Array, k: Array, v: Array) -> Array:
    shares = jax.nn.softmax(scores(q, k))
    keeps = jax.random.bernoulli(jax.random.key(q.shape[1]), 0.8, shares.shape)
    return mix(jnp.where(keeps, shares / 0.8, 0), v)


def divides_last(q: Array, k: Array, v: Array) -> Array:
    def head(q: Array, k: Array, v: Array) -> Array:
        logits = k @ q.T
        weights = jnp.exp(logits - logits.max(0))
        return weights.T @ v / weights.sum(0)[:, None]

    return jax.vmap(jax.vmap(head, 1, 1))(q, k, v)


def log_sum_exp(q: Array, k: Array, v: Array) -> Array:
    logits = scores(q, k)
    return mix(jnp.exp(logits - jax.nn.logsumexp(logits, -1, keepdims=True)), v)


def sigmoid(q: Array, k: Array, v: Array) -> Array:
    return mix(jax.nn.sigmoid(scores(q, k) - 4), v)


def layers_in_a_scan(q: Array, k: Array, v: Array) -> Array:
    documents = jnp.cumsum(k[:, :, 0, 0] > 2, axis=1)

    @jax.checkpoint
    def layer(x: Array, _: None) -> tuple[Array, None]:
        same = documents[:, None, :, None] == documents[:, None, None]
        return jax.nn.dot_product_attention(x, k, v, mask=same, is_causal=True), None

    return lax.scan(layer, q, length=3)[0]


ATTENTIONS: list[Attention] = [
    jax.nn.dot_product_attention,
    grouped,
    grouped_by_hand,
    repeated_heads,
    window_and_lengths,
    additive_mask_and_slopes,
    soft_cap,
    dropout,
    divides_last,
    log_sum_exp,
    sigmoid,
    layers_in_a_scan,
]


def forces(x: Array) -> Array:
    apart = x[None] - x[:, None]
    return (apart * lax.rsqrt((apart**2).sum(-1, keepdims=True) + 1) ** 3).sum(1)


def energy(x: Array) -> Array:
    masses = 1 + x[:, 0] ** 2
    squared = ((x[:, None] - x) ** 2).sum(-1)
    return (masses[:, None] * masses * lax.rsqrt(squared + 1)).sum() / len(x)


def kernel_regression(x: Array) -> Array:
    y = x[: len(x) // 2] + 0.5
    weights = jnp.exp(-((x[:, None] - y) ** 2).sum(-1))
    return weights @ jnp.sin(y) / (weights.sum(1, keepdims=True) + 1)


def kernel_by_matmul(x: Array) -> Array:
    y = jnp.cos(x)
    return jnp.exp(x @ y.T - 0.5 * (x**2).sum(1)[:, None] - 0.5 * (y**2).sum(1)) @ x[:, 0]


def distances_by_einsum(x: Array) -> Array:
    apart = x[:, None] - x
    return jnp.einsum("ij,ijk->ik", jnp.exp(-jnp.einsum("ijk,ijk->ij", apart, apart)), apart)


def stress_in_a_skewed_box(x: Array) -> Array:
    apart = (x[:, None] - x) @ (jnp.eye(3) + 0.1 * x[:3])
    force = apart / ((apart**2).sum(-1, keepdims=True) + 1)
    return jnp.einsum("ija,ijb->ab", apart, force) / len(x) ** 2


def nearest_neighbours(x: Array) -> Array:
    squared = ((x[:, None] - jnp.sin(x)) ** 2).sum(-1)
    return squared.min(0) + squared.min(1)


def several_systems(x: Array) -> Array:
    return jax.vmap(forces)(x.reshape(2, -1, 3))


def with_gradient(function: Callable[..., Array], *arguments: Array) -> tuple[Array, ...]:
    result, pull_back = jax.vjp(function, *arguments)
    return result, *pull_back(jnp.sin(result))


def check(function: Callable[..., Array], small: list[np.ndarray], large: list[int]) -> None:
    """Compares with XLA on `small`, and bounds the memory for arguments of the shape `large`."""
    both = jax.jit(partial(with_gradient, function))
    expected = both(*jax.device_put(small, jax.devices("cpu")[0]))
    for ours, theirs in zip(both(*small), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * float(abs(theirs).max()))
    shapes = [jax.ShapeDtypeStruct(large, np.float32)] * len(small)
    temporary = both.lower(*shapes).compile().memory_analysis().temp_size_in_bytes
    assert temporary < max(large) ** 2 / 4


@pytest.mark.parametrize("function", ATTENTIONS)
def test_attention_and_its_gradient(function: Attention) -> None:
    arguments = np.random.default_rng(0).standard_normal((3, 2, 261, 4, 8), np.float32)
    check(function, list(arguments), [1, 16384, 4, 8])


@pytest.mark.parametrize(
    "function",
    [
        forces,
        energy,
        kernel_regression,
        kernel_by_matmul,
        distances_by_einsum,
        stress_in_a_skewed_box,
        nearest_neighbours,
        several_systems,
    ],
)
def test_sum_over_pairs_and_its_gradient(function: Callable[[Array], Array]) -> None:
    check(function, [np.random.default_rng(0).standard_normal((530, 3), np.float32)], [20000, 3])
