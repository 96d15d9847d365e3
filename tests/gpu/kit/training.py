"""Whole training steps, each run ten times.

The second run of a step records a graph, and the later ones replay it. The transformer's step has
what small modules lack: branches that wait for each other in both directions, library matmuls among
its kernels, and results that become the next arguments, so that addresses change from run to run.
"""

from contextlib import closing
from functools import partial

import arrays
from jax_client import Jax
from machine import Machine, require
from table import Check

STEPS = 10
TOLERANCE = 1e-4


def from_hlo(machine: Machine) -> None:
    module = machine.kit / "modules/train_step.hlo"
    # One step changes the weights by less than the default bounds.
    bounds = ("--abs_error_bound=1e-5", "--rel_error_bound=1e-5")
    machine.run(module, f"--num_repeats={STEPS}", "--reference_platform=interpreter", *bounds)


def from_jax(donate: bool, machine: Machine) -> None:
    ours, theirs = machine.folder / "hilo.npz", machine.folder / "xla.npz"
    with closing(Jax(machine, "hilo,cpu")) as jax:
        jax.call("train", backend="hilo", repeats=STEPS, donate=donate, outputs=ours)
        jax.call("train", backend="cpu", repeats=STEPS, donate=donate, outputs=theirs)
        jax.finish()
    arrays.require_close_norms(ours, theirs, TOLERANCE)
    losses = arrays.load(ours)[0]
    require(losses[-1] < losses[0], f"the loss went from {losses[0]} to {losses[-1]}")


def checks() -> list[Check]:
    return [
        Check("training: train_step.hlo", from_hlo),
        Check("training: transformer", partial(from_jax, False)),
        Check("training: transformer, donated", partial(from_jax, True)),
    ]
