#!/usr/bin/env python3
"""Compares Hilo with XLA:CPU on a step of docs/examples/sharded_transformer.py, on a 2 x 2 mesh.

It prints the time of a step, and the bytes that one device receives in collectives, by the ring
algorithms' count. XLA's are those of its optimized module, and Hilo's those before its own passes.
"""

import argparse
import math
import os
import re
import statistics
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

os.environ["JAX_PLATFORMS"] = "hilo,cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "4"
sys.path.append(str(Path(__file__).resolve().parents[2] / "docs" / "examples"))

import jax
import sharded_transformer as example

COLLECTIVE = re.compile(
    r" = (.*?) (all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)\((.*)"
)


def group_size(attributes: str) -> int:
    """XLA writes the groups as lists, as an iota, or as axes of a mesh."""
    if lists := re.search(r"replica_groups=\{\{([\d,]+)\}", attributes):
        return lists[1].count(",") + 1
    if iota := re.search(r"replica_groups=\[\d+,(\d+)\]", attributes):
        return int(iota[1])
    if mesh := re.search(r"replica_groups=mesh\[(.*?)\].*?\{(.*?)\}", attributes):
        sizes = dict(re.findall(r"('\w+')=(\d+)", mesh[1]))
        return math.prod(int(sizes[axis]) for axis in re.findall(r"'\w+'", mesh[2]))
    raise ValueError(f"no groups in {attributes}")


def received_bytes(text: str) -> dict[str, int]:
    """By kind of collective. The step has no loop, so each runs once."""
    received: Counter[str] = Counter()
    for shapes, kind, attributes in COLLECTIVE.findall(text):
        size = sum(
            int(bits or 8) // 8 * math.prod(map(int, filter(None, dimensions.split(","))))
            for bits, dimensions in re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", shapes)
        )
        if kind != "collective-permute":
            n = group_size(attributes)
            share = {"all-reduce": 2 * (n - 1) / n, "reduce-scatter": n - 1}.get(kind, (n - 1) / n)
            size = round(size * share)
        received[kind] += size
    return dict(received)


class Contestant:
    def __init__(self, platform: str, sizes: example.Sizes) -> None:
        mesh = example.make_mesh(2, 2, jax.devices(platform))
        self.weights = example.initial_weights(sizes, mesh)
        self.tokens = example.counting_sequences(sizes, mesh)
        step = example.make_step(sizes, mesh, self.weights)
        self.step = step.lower(self.weights, self.tokens).compile()
        self.seconds: list[float] = []
        self.loss: Any = None

    def run(self, steps: int) -> None:
        for _ in range(steps):
            start = time.perf_counter()
            self.weights, self.loss = jax.block_until_ready(self.step(self.weights, self.tokens))
            self.seconds.append(time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="of 5 steps on each back end in turn")
    parser.add_argument("--width", type=int, default=example.Sizes.width)
    arguments = parser.parse_args()
    sizes = example.Sizes(width=arguments.width)
    contestants = {"Hilo": Contestant("hilo", sizes), "XLA": Contestant("cpu", sizes)}
    for _ in range(arguments.rounds):
        for contestant in contestants.values():
            contestant.run(5)
    for name, contestant in contestants.items():
        received = received_bytes(contestant.step.as_text())
        print(
            f"{name}: {1e3 * statistics.median(contestant.seconds):.2f} ms a step, "
            f"loss {float(contestant.loss):.4f}, {sum(received.values())} bytes: {received}"
        )


if __name__ == "__main__":
    main()
