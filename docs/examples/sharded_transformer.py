"""Trains a small transformer on a mesh of devices, and prints the loss of each step.

The axis "data" splits the batch, and the weights too (fully sharded data parallelism). The axis
"model" splits the attention heads and the hidden layer (tensor parallelism). See docs/sharding.md.
"""

# mypy: allow-untyped-calls

import argparse
import os
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

LEARNING_RATE = 0.5
Weights = dict[str, Any]


@dataclass(frozen=True)
class Sizes:
    layers: int = 2
    width: int = 128
    heads: int = 4
    vocabulary: int = 256
    batch: int = 16
    length: int = 64


def initial_weights(sizes: Sizes, mesh: Mesh) -> Weights:
    """Every process draws the same numbers, and keeps the shards of its own devices."""
    random = np.random.default_rng(0)

    def matrix(rows: int, columns: int, spec: Any) -> jax.Array:
        values = random.normal(0, rows**-0.5, (rows, columns)).astype(np.float32)
        return distribute(values, mesh, spec)

    width = sizes.width
    widening, narrowing = P("data", "model"), P("model", "data")
    layers = [
        {name: matrix(width, width, widening) for name in ("query", "key", "value")}
        | {
            "mix": matrix(width, width, narrowing),
            "up": matrix(width, 4 * width, widening),
            "down": matrix(4 * width, width, narrowing),
        }
        for _ in range(sizes.layers)
    ]
    return {
        "embed": matrix(sizes.vocabulary, width, narrowing),
        "layers": layers,
        "unembed": matrix(width, sizes.vocabulary, widening),
    }


def distribute(values: Any, mesh: Mesh, spec: Any) -> jax.Array:
    return jax.make_array_from_callback(
        values.shape, NamedSharding(mesh, spec), lambda i: values[i]
    )


def counting_sequences(sizes: Sizes, mesh: Mesh) -> jax.Array:
    """The task: each token is 3 more than the one before."""
    starts = np.random.default_rng(1).integers(sizes.vocabulary, size=(sizes.batch, 1))
    tokens = (starts + 3 * np.arange(sizes.length + 1)) % sizes.vocabulary
    return distribute(tokens.astype(np.int32), mesh, P("data"))


def normalize(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)


def attend(layer: Weights, x: jax.Array, heads: int) -> jax.Array:
    q, k, v = ((x @ layer[n]).reshape(*x.shape[:2], heads, -1) for n in ("query", "key", "value"))
    attended = jax.nn.dot_product_attention(q, k, v, is_causal=True)
    return jnp.dot(attended.reshape(x.shape), layer["mix"])


def make_step(sizes: Sizes, mesh: Mesh, weights: Weights) -> Any:
    def by_batch(x: jax.Array) -> Any:
        return jax.lax.with_sharding_constraint(x, NamedSharding(mesh, P("data")))

    def loss(weights: Weights, tokens: jax.Array) -> jax.Array:
        x = by_batch(weights["embed"][tokens[:, :-1]])
        for layer in weights["layers"]:
            x = by_batch(x + attend(layer, normalize(x), sizes.heads))
            x = by_batch(x + jax.nn.gelu(normalize(x) @ layer["up"]) @ layer["down"])
        log_odds = jax.nn.log_softmax(normalize(x) @ weights["unembed"])
        return -jnp.mean(jnp.sum(log_odds * jax.nn.one_hot(tokens[:, 1:], sizes.vocabulary), -1))

    def step(weights: Weights, tokens: jax.Array) -> tuple[Weights, jax.Array]:
        value, gradients = jax.value_and_grad(loss)(weights, tokens)
        return jax.tree.map(lambda w, g: w - LEARNING_RATE * g, weights, gradients), value

    shardings = jax.tree.map(lambda w: w.sharding, weights), NamedSharding(mesh, P())
    return jax.jit(step, out_shardings=shardings, donate_argnums=0)


def make_mesh(data: int, model: int, devices: Any) -> Mesh:
    return jax.make_mesh((data, model), ("data", "model"), (AxisType.Auto,) * 2, devices=devices)


def join_processes(coordinator: str) -> None:
    """The variables are those of Open MPI's mpirun, and else of MPICH's."""
    jax.distributed.initialize(
        coordinator,
        num_processes=int(os.environ.get("OMPI_COMM_WORLD_SIZE") or os.environ["PMI_SIZE"]),
        process_id=int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["PMI_RANK"]),
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mesh", type=int, nargs=2, default=(2, 2), metavar=("DATA", "MODEL"))
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--coordinator", metavar="HOST:PORT", help="process 0's, under mpirun")
    arguments = parser.parse_args()
    if arguments.coordinator:
        join_processes(arguments.coordinator)

    sizes = Sizes()
    data, model = arguments.mesh
    mesh = make_mesh(data, model, jax.devices()[: data * model])
    weights = initial_weights(sizes, mesh)
    tokens = counting_sequences(sizes, mesh)
    step = make_step(sizes, mesh, weights)
    for number in range(arguments.steps):
        weights, loss = step(weights, tokens)
        if jax.process_index() == 0:
            print(f"step {number}: loss {float(loss):.4f}")
    if jax.process_index() == 0:
        leaves = jax.tree.leaves(weights)
        held = sum(w.addressable_shards[0].data.size for w in leaves)
        print(f"a device holds {held} of {sum(w.size for w in leaves)} weights")


if __name__ == "__main__":
    main()
