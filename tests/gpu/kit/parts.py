"""The parts of the kit: which checks each makes, and in what order."""

import json
import re
import shutil
from dataclasses import replace

import cases
import probes
import race
import training
from machine import SANITIZER, Failed, Machine, NotRun
from table import Check, Outcome, Table


def first_run(machine: Machine) -> Outcome:
    """Fails with Hilo's own advice if there is no driver, device or toolkit."""
    report = json.loads(machine.run(machine.module("probes", "empty"), "--report=-").stdout)
    return Outcome(f"passed on {report['arch']}")


def blas(machine: Machine) -> Outcome:
    """Hilo says so if it cannot use the vendor's newest library."""
    messages = machine.run(machine.module("probes", "matmul"), "--report=-").stderr
    note = re.search(r"multiplies matrices with (.*)", messages)
    if note and note[1].startswith("generated kernels"):
        raise NotRun(f"Hilo {note[0]}")
    return Outcome(note[1].partition(":")[0] if note else "passed")


def own_checks(machine: Machine) -> list[Check]:
    return probes.checks() + training.checks() + cases.own_checks(machine)


def checks(machine: Machine, table: Table) -> None:
    # A simulator's memory is the host's, which must not be filled.
    filling = [] if machine.is_simulated else [probes.full_device()]
    table.run(filling + own_checks(machine) + cases.suite_checks(machine))


def sanitizer_works(machine: Machine) -> None:
    if not machine.platform.startswith("cuda"):
        raise NotRun(f"{SANITIZER} works only with CUDA")
    if not shutil.which(SANITIZER):
        raise NotRun(f"there is no {SANITIZER} on the PATH")
    try:
        first_run(replace(machine, sanitizer="memcheck"))
    except Failed as error:  # Some sandboxes and virtual machines refuse it.
        raise NotRun(f"{SANITIZER} does not work here: {error}") from None


def under(tool: str, plain: list[Check]) -> list[Check]:
    return [
        replace(
            check,
            name=f"{tool} {check.name}",
            suite=check.suite and f"{tool} {check.suite}",
            sanitizer=tool,
        )
        for check in plain
    ]


def sanitizer(machine: Machine, table: Table) -> None:
    if not table.require(Check(SANITIZER, sanitizer_works)):
        return
    # The other two tools look at shared memory and barriers, so one run of each emitter will do.
    emitters = cases.own_checks(machine)
    table.run(
        under("memcheck", own_checks(machine))
        + under("racecheck", emitters)
        + under("synccheck", emitters)
        + under("memcheck", cases.suite_checks(machine))
    )


PARTS = {"checks": checks, "sanitizer": sanitizer, "bench": race.modules, "jax": race.programs}


def run(part: str, machine: Machine, table: Table) -> None:
    if table.require(Check("a first run", first_run)):
        table.require(Check("the vendor's BLAS", blas))
        PARTS[part](machine, table)
