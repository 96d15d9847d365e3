#!/usr/bin/env python3
"""Times whole programs on Hilo, on XLA:CPU, and on PyTorch and ONNX Runtime, and prints tables.

Each side runs in a process of its own, on the same cores, with the same weights and inputs, and its
results must agree with XLA's. A run time is the median of the repeats after a warm-up. It and the
compile time are the best of the rounds. A speed-up is the other side's time over Hilo's.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

import networks
import numpy as np

JAX_PLATFORMS = {"xla": "cpu", "hilo": "hilo"}
PEERS = {"pytorch": networks.INFERENCE | networks.TRAINING, "onnxruntime": networks.INFERENCE}


@dataclass
class Timing:
    run: float
    compile: float


def prepare(side, name):
    """Returns a function that runs the program once, and the seconds that compiling it took."""
    rng = np.random.default_rng(0)
    if side in PEERS:
        import peers

        return getattr(peers, f"on_{side}")(name, rng, len(os.sched_getaffinity(0))), 0

    import jax
    from programs import PROGRAMS

    jax.config.update("jax_platforms", JAX_PLATFORMS[side])
    jax.config.update("jax_enable_x64", name.endswith("_f64"))
    function, arguments = PROGRAMS[name][1](rng)
    arguments = jax.block_until_ready(jax.device_put(arguments))
    lowered = jax.jit(function).lower(*arguments)
    start = time.perf_counter()
    compiled = lowered.compile()
    compile_seconds = time.perf_counter() - start
    return lambda: jax.tree.leaves(jax.block_until_ready(compiled(*arguments))), compile_seconds


def measure_here(side, name, results_file, seconds):
    run, compile_seconds = prepare(side, name)
    np.savez(results_file, *[np.asarray(result).astype(np.float64) for result in run()])
    times = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    print(json.dumps({"run": median(times), "compile": compile_seconds}))


def measure_in_process(side, name, results_file, seconds):
    command = [sys.executable, __file__, f"--seconds={seconds}", "--side", side, name, results_file]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{name} failed on {side}:\n{done.stderr}")
    return Timing(**json.loads(done.stdout.splitlines()[-1]))


def largest_error(results_file, expected_file):
    """The norm of a result's error over that result's norm, for the worst one. A NaN stays one."""
    with np.load(results_file) as results, np.load(expected_file) as expected:
        norm = np.linalg.norm
        return np.max([norm(results[key] - want) / norm(want) for key, want in expected.items()])


def race(name, tolerance, options, folder):
    """Returns the timing of each side that has the program."""
    sides = [*JAX_PLATFORMS, *(peer for peer in options.peers if name in PEERS[peer])]
    rounds = {side: [] for side in sides}
    for _ in range(options.rounds):
        for side in sides:
            results_file = folder / f"{side}.npz"
            rounds[side].append(measure_in_process(side, name, results_file, options.seconds))
            error = largest_error(results_file, folder / "xla.npz")
            if not error <= tolerance:
                sys.exit(f"{name}: {side} differs from XLA by {error:.2g}, over {tolerance}")
    return {
        side: Timing(min(t.run for t in timings), min(t.compile for t in timings))
        for side, timings in rounds.items()
    }


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def speed_up(timings, side, what="run"):
    return getattr(timings[side], what) / getattr(timings["hilo"], what)


def print_means(races_by_class):
    print("\n| Class | Run | Compile |\n|---|--:|--:|")
    everything = [timings for races in races_by_class.values() for timings in races]
    for kind, races in (races_by_class | {"all": everything}).items():
        means = [geometric_mean(speed_up(t, "xla", w) for t in races) for w in ("run", "compile")]
        print_row(kind, *(f"{mean:.2f}" for mean in means))


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--filter", default="", help="of names and classes, a regular expression")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=[*PEERS], help="default: both")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.5, help="of repeats in each process")
    parser.add_argument("--side", nargs=3, help=argparse.SUPPRESS)
    return parser.parse_args()


def main():
    options = parse_options()
    if options.side:
        return measure_here(*options.side, options.seconds)

    from programs import PROGRAMS

    chosen = {n: p for n, p in PROGRAMS.items() if re.search(options.filter, f"{n} {p[0]}")}
    if not chosen:
        return f"no program matches {options.filter!r}"
    others = ["xla", *options.peers]
    columns = ["Hilo's ms", *(f"Times {side}" for side in others), "Compile, times xla"]
    print_row("Program", "Class", *columns)
    print("|---|---|" + "--:|" * len(columns))
    races_by_class = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, (kind, _, tolerance) in chosen.items():
            timings = race(name, tolerance, options, Path(folder))
            races_by_class.setdefault(kind, []).append(timings)
            runs = [f"{speed_up(timings, s):.2f}" if s in timings else "" for s in others]
            compiling = speed_up(timings, "xla", "compile")
            print_row(name, kind, f"{timings['hilo'].run * 1e3:.2f}", *runs, f"{compiling:.2f}")
    return print_means(races_by_class)


if __name__ == "__main__":
    sys.exit(main())
