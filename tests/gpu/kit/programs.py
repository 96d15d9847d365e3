"""The kit's own JAX programs, in the form that `pack.py --programs` takes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Program = tuple[Callable[..., Any], tuple[Any, ...]]  # A function and its arguments.

BATCH, HEADS, VOCABULARY = 4, 2, 50


def transformer_step(rng: np.random.Generator, length: int, width: int, depth: int) -> Program:
    """One step of gradient descent with momentum, on a causal language model."""

    def dense(inputs: int, outputs: int) -> np.ndarray:
        return rng.normal(0, inputs**-0.5, (inputs, outputs)).astype("f4")

    def attend(layer: dict[str, jax.Array], x: jax.Array) -> jax.Array:
        heads = [
            (x @ layer[name]).reshape(BATCH, length, HEADS, -1)
            for name in ("query", "key", "value")
        ]
        return jax.nn.dot_product_attention(*heads, is_causal=True).reshape(x.shape) @ layer["out"]

    def loss_of(weights: dict[str, Any], tokens: jax.Array) -> jax.Array:
        x = weights["embedding"][tokens[:, :-1]]
        for layer in weights["layers"]:
            x += attend(layer, jax.nn.standardize(x))
            x += jax.nn.gelu(jax.nn.standardize(x) @ layer["widen"]) @ layer["narrow"]
        scores = jax.nn.log_softmax(x @ weights["embedding"].T)
        return -jnp.take_along_axis(scores, tokens[:, 1:, None], -1).mean()

    def step(state: Any, tokens: jax.Array) -> tuple[Any, jax.Array]:
        weights, velocity = state
        loss, gradient = jax.value_and_grad(loss_of)(weights, tokens)
        velocity = jax.tree.map(lambda v, g: 0.5 * v + g, velocity, gradient)
        return (jax.tree.map(lambda w, v: w - 0.01 * v, weights, velocity), velocity), loss

    layers = [
        {name: dense(width, width) for name in ("query", "key", "value", "out")}
        | {"widen": dense(width, 4 * width), "narrow": dense(4 * width, width)}
        for _ in range(depth)
    ]
    weights = {"embedding": dense(VOCABULARY, width), "layers": layers}
    tokens = rng.integers(0, VOCABULARY, (BATCH, length + 1), "i4")
    return step, ((weights, jax.tree.map(np.zeros_like, weights)), tokens)


def heat_equation(rng: np.random.Generator) -> Program:
    """A loop of small kernels, whose time is that of its launches."""

    def diffuse(_: int, u: jax.Array) -> jax.Array:
        neighbours = sum(jnp.roll(u, shift, axis) for shift in (-1, 1) for axis in (0, 1))
        return u + 0.2 * (neighbours - 4 * u)

    return partial(jax.lax.fori_loop, 0, 100, diffuse), (rng.random((64, 64), "f4"),)


def positive_definite_solve(rng: np.random.Generator) -> Program:
    def solve(a: jax.Array, b: jax.Array) -> jax.Array:
        return jax.scipy.linalg.solve(a @ a.T + len(a) * jnp.eye(len(a)), b, assume_a="pos")

    return solve, (rng.standard_normal((96, 96), "f4"), rng.standard_normal((96, 4), "f4"))


# By name: the class, the maker of the program, and the tolerance.
PROGRAMS = {
    "heat_equation": ("science", heat_equation, 1e-5),
    "positive_definite_solve": ("linalg", positive_definite_solve, 1e-4),
    "transformer_step": ("network", partial(transformer_step, length=64, width=128, depth=4), 1e-3),
}
