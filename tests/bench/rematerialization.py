#!/usr/bin/env python3
"""Times a transformer's training step in its usual temporary memory, and in a share of that.

It needs JAX, to write the module. A time is the least of the repeats.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

LAYERS, BATCH, LENGTH, WIDTH, HEADS, VOCABULARY = 12, 8, 128, 128, 4, 512


def layer_norm(x: jax.Array, scale: jax.Array, bias: jax.Array) -> jax.Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * scale + bias


def block(x: jax.Array, p: dict[str, jax.Array]) -> jax.Array:
    h = layer_norm(x, p["scale1"], p["bias1"])
    q, k, v = ((h @ p[name]).reshape(BATCH, LENGTH, HEADS, -1) for name in "qkv")
    scores = jnp.einsum("bthd,bshd->bhts", q, k) / (WIDTH // HEADS) ** 0.5
    scores = jnp.where(jnp.tril(jnp.ones((LENGTH, LENGTH), bool)), scores, -1e9)
    x += jnp.einsum("bhts,bshd->bthd", jax.nn.softmax(scores), v).reshape(x.shape) @ p["out"]
    return x + jax.nn.gelu(layer_norm(x, p["scale2"], p["bias2"]) @ p["up"]) @ p["down"]


def loss(params: Any, tokens: jax.Array, labels: jax.Array) -> jax.Array:
    x = params["embedding"][tokens]
    for layer in params["layers"]:
        x = block(x, layer)
    logits = jax.nn.log_softmax(x @ params["embedding"].T)
    return -jnp.take_along_axis(logits, labels[..., None], -1).mean()


def step(params: Any, tokens: jax.Array, labels: jax.Array) -> Any:
    return jax.tree.map(lambda p, g: p - 1e-3 * g, params, jax.grad(loss)(params, tokens, labels))


def module_text() -> str:
    def floats(*shape: int) -> Any:
        return jax.ShapeDtypeStruct(shape, jnp.float32)

    layer = {name: floats(WIDTH) for name in ("scale1", "bias1", "scale2", "bias2")}
    layer |= {name: floats(WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
    layer |= {"up": floats(WIDTH, 4 * WIDTH), "down": floats(4 * WIDTH, WIDTH)}
    params = {"embedding": floats(VOCABULARY, WIDTH), "layers": [layer] * LAYERS}
    tokens = jax.ShapeDtypeStruct((BATCH, LENGTH), jnp.int32)
    return str(jax.jit(step).lower(params, tokens, tokens).as_text("hlo"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", default="build")
    parser.add_argument("--repeats", type=int, default=8)
    parser.add_argument("--shares", type=float, nargs="+", default=[0.5, 0.25])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        module, outputs = Path(folder, "step.hlo"), Path(folder, "outputs.npz")
        module.write_text(module_text())

        def run(*flags: str) -> tuple[Any, bytes]:
            command = [f"{options.build}/bin/hilo-run", str(module), f"--outputs={outputs}", *flags]
            command += [f"--num_repeats={options.repeats}", "--report=-"]
            report = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
            return json.loads(report), outputs.read_bytes()

        usual, expected = run()
        command = [f"{options.build}/bin/hilo-debug", "memory", str(module), "--report=-"]
        memory = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        print("| Temporaries | Time | Same bits |\n|--:|--:|---|")
        runs = [(usual, expected)]
        for share in options.shares:
            limit = memory["total_bytes"] - int(memory["temp_bytes"] * (1 - share))
            runs.append(run(f"--memory_limit={limit}"))
        for report, results in runs:
            mebibytes, milliseconds = report["temp_bytes"] / 2**20, min(report["run_seconds"]) * 1e3
            print(f"| {mebibytes:.1f} MiB | {milliseconds:.1f} ms | {results == expected} |")


if __name__ == "__main__":
    main()
