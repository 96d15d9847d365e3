#!/usr/bin/env python3
"""Counts what the partitioned training step of a transformer computes and sends. Nothing is run.

    transformer.py bytes    A small one on a 2 x 2 mesh, beside XLA's partitioner.
    transformer.py model    One of 7 billion weights on 8 to 1,024 devices, and a model of its time.

The batch and the weights are split along the axis `data` (fully sharded data parallelism), and the
heads and hidden features along `tensor`. It needs jax, the package hilo, and hilo-opt on the PATH.
"""

import argparse
import math
import re
import subprocess
from collections import Counter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from hilo import _stablehlo
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

# The assumptions of the model, for one device. They are round numbers for today's large GPUs.
FLOPS_PER_SECOND = 400e12
BYTES_PER_SECOND_WITHIN_MACHINE = 300e9
BYTES_PER_SECOND_BETWEEN_MACHINES = 50e9
SECONDS_PER_HOP = 5e-6  # Of a tree over the group.
DEVICES_PER_MACHINE = 8

_INSTRUCTION = re.compile(r"^\s*(?:ROOT )?%?(\S+) = (.+?) ([a-z-]+)\((.*)$", re.MULTILINE)
_ARRAY = re.compile(r"[a-z]+(\d+)\[([\d,]*)\]")
# How many times the size of its result a device receives, in a ring of n.
_RECEIVED = {
    "all-gather": lambda n: (n - 1) / n,
    "all-reduce": lambda n: 2 * (n - 1) / n,
    "all-to-all": lambda n: (n - 1) / n,
    "collective-permute": lambda n: 1,
    "reduce-scatter": lambda n: n - 1,
}


class Sizes(NamedTuple):
    layers: int
    batch: int
    tokens: int
    width: int
    heads: int
    vocabulary: int
    dtype: Any


class Collective(NamedTuple):
    opcode: str
    group: list[int]
    received: float  # Bytes, by one device.


def loss(weights: Any, tokens: Any) -> Any:
    def normalized(x: Any, scale: Any) -> Any:
        return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * scale

    x = weights["embedding"][tokens]
    for layer in weights["layers"]:
        h = normalized(x, layer["scale"])
        q, k, v = (jnp.einsum("btw,whd->bthd", h, layer[name]) for name in "qkv")
        scores = jnp.einsum("bshd,bthd->bhst", q, k) / math.sqrt(q.shape[-1])
        scores = jnp.where(jnp.tri(tokens.shape[1], dtype=bool), scores, -1e9)
        mixed = jnp.einsum("bhst,bthd->bshd", jax.nn.softmax(scores), v)
        x += jnp.einsum("bthd,hdw->btw", mixed, layer["o"])
        x += jax.nn.gelu(normalized(x, layer["scale"]) @ layer["up"]) @ layer["down"]
    logits = jax.nn.log_softmax(x @ weights["output"])
    return -jnp.mean(jnp.take_along_axis(logits, jnp.roll(tokens, -1, 1)[..., None], -1))


def step(weights: Any, tokens: Any) -> Any:
    value, gradient = jax.value_and_grad(loss)(weights, tokens)
    return jax.tree.map(lambda w, g: w - 0.01 * g, weights, gradient), value


def lower(mesh: Any, s: Sizes) -> Any:
    def array(shape: tuple[int, ...], *axes: str | None, dtype: Any = s.dtype) -> Any:
        sharding = NamedSharding(mesh, PartitionSpec(*axes))
        return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)

    depth = s.width // s.heads
    layer = {name: array((s.width, s.heads, depth), "data", "tensor") for name in "qkv"} | {
        "o": array((s.heads, depth, s.width), "tensor", None, "data"),
        "up": array((s.width, 4 * s.width), "data", "tensor"),
        "down": array((4 * s.width, s.width), "tensor", "data"),
        "scale": array((s.width,)),
    }
    weights = {
        "embedding": array((s.vocabulary, s.width), "tensor", "data"),
        "layers": [layer] * s.layers,
        "output": array((s.width, s.vocabulary), "data", "tensor"),
    }
    tokens = array((s.batch, s.tokens), "data", dtype=jnp.int32)
    shardings = jax.tree.map(lambda x: x.sharding, (weights, array(())))
    traced = jax.jit(step, out_shardings=shardings).trace(weights, tokens)
    return traced.lower(lowering_platforms=("cpu",))


def hilo_opt(text: str, passes: str) -> str:
    command = ["hilo-opt", "-", f"--passes={passes}", "--verify-each=false"]
    return subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout


def partitioned(lowered: Any) -> str:
    text = _stablehlo.translate(lowered.compiler_ir("stablehlo"))
    return hilo_opt(text, "spmd-partitioner{fast-math},call-inliner,cse,dce")


def integers(text: str) -> list[int]:
    return [int(x) for x in re.findall(r"\d+", text)]


def first_group(rest: str) -> list[int]:
    """XLA's compact forms give only the size, which is all that a count of bytes needs."""
    if listed := re.search(r"replica_groups=\{\{([\d,]+)\}", rest):
        return integers(listed[1])
    if iota := re.search(r"replica_groups=\[\d+,(\d+)\]", rest):
        return list(range(int(iota[1])))
    if mesh := re.search(r"replica_groups=mesh\[(.*?)\].*?\{(.*?)\}", rest):
        sizes = dict(re.findall(r"'(\w+)'=(\d+)", mesh[1]))
        parts = re.findall(r"'(\w+)'(?::\(\d+\)(\d+))?", mesh[2])
        return list(range(math.prod(int(part or sizes[name]) for name, part in parts)))
    return [0, 1]  # A permute.


def collectives_of(text: str) -> list[Collective]:
    found = []
    for _, shape, opcode, rest in _INSTRUCTION.findall(text):
        if opcode in _RECEIVED:
            bits = sum(int(width) * math.prod(integers(x)) for width, x in _ARRAY.findall(shape))
            group = first_group(rest)
            found.append(Collective(opcode, group, bits / 8 * _RECEIVED[opcode](len(group))))
    return found


def flops_of(text: str) -> float:
    """Of the dots alone."""
    sizes, flops = {}, 0.0
    for name, shape, opcode, rest in _INSTRUCTION.findall(text):
        array = _ARRAY.match(shape)
        sizes[name] = integers(array[2]) if array else []
        if opcode == "dot" and (summed := re.search(r"lhs_contracting_dims=\{(.*?)\}", rest)):
            lhs = sizes[rest.split(",")[0].lstrip("%")]
            flops += 2 * math.prod(sizes[name]) * math.prod(lhs[d] for d in integers(summed[1]))
    return flops


def seconds_of(collective: Collective) -> float:
    """A group that has k devices on each machine shares their k links to the network."""
    machines = Counter(device // DEVICES_PER_MACHINE for device in collective.group)
    rate = BYTES_PER_SECOND_WITHIN_MACHINE
    if len(machines) > 1:
        rate = min(rate, BYTES_PER_SECOND_BETWEEN_MACHINES * min(machines.values()))
    return collective.received / rate + SECONDS_PER_HOP * math.log2(len(collective.group))


def compare_bytes() -> None:
    jax.config.update("jax_num_cpu_devices", 4)
    mesh = jax.make_mesh((2, 2), ("data", "tensor"), axis_types=(AxisType.Auto,) * 2)
    print("| Batch x tokens | Width | Hilo, MB | XLA, MB | Ratio |\n|---|--:|--:|--:|--:|")
    for batch, tokens, width in ((4, 16, 256), (16, 64, 256), (32, 128, 128)):
        lowered = lower(mesh, Sizes(2, batch, tokens, width, 4, 512, jnp.float32))
        ours, theirs = (
            sum(x.received for x in collectives_of(text)) / 1e6
            for text in (partitioned(lowered), lowered.compile().as_text())
        )
        print(f"| {batch} x {tokens} | {width} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |")


def model_time() -> None:
    """The layers are alike, so the figures for 32 are drawn through those for one and for two."""
    print("| Devices | Dots, ms | Received, GB | Collectives, ms | Step, ms |")
    print("|--:|--:|--:|--:|--:|")
    for devices in (8, 64, 256, 1024):
        mesh = AbstractMesh((devices // 2, 2), ("data", "tensor"))
        figures = []
        for layers in (1, 2):
            sizes = Sizes(layers, 2 * devices, 4096, 4096, 32, 32768, jnp.bfloat16)
            text = partitioned(lower(mesh, sizes))
            sent = collectives_of(text)
            computing = 1e3 * flops_of(text) / FLOPS_PER_SECOND
            sending = 1e3 * sum(map(seconds_of, sent))
            figures.append((computing, sum(x.received for x in sent) / 1e9, sending))
        computing, received, sending = (a + 31 * (b - a) for a, b in zip(*figures, strict=True))
        print(
            f"| {devices} | {computing:.0f} | {received:.1f} | {sending:.0f} "
            f"| {max(computing, sending):.0f} to {computing + sending:.0f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["bytes", "model"])
    jax.config.update("jax_platforms", "cpu")
    (compare_bytes if parser.parse_args().what == "bytes" else model_time)()
