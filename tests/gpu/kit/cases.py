"""Conformance: the kit's modules against the interpreter, and suites against their records."""

import hashlib
import json
from functools import partial
from pathlib import Path
from typing import Any

import arrays
from machine import Machine, require
from table import Check


def against_interpreter(name: str, machine: Machine) -> None:
    """The second run records a graph, and the third replays it."""
    module = machine.module("cases", name)
    machine.run(module, "--reference_platform=interpreter", "--num_repeats=3")


def own_checks(machine: Machine) -> list[Check]:
    return [
        Check(f"emitters/{name}", partial(against_interpreter, name), suite="emitters")
        for name in machine.modules("cases")
    ]


def against_record(stem: Path, case: dict[str, Any], machine: Machine) -> None:
    outputs = machine.folder / "out.npz"
    flags = [f"--inputs={stem}.in.npz", f"--outputs={outputs}"]
    if "num_replicas" in case:
        flags.append(f"--num_replicas={case['num_replicas']}")
    machine.run(Path(f"{stem}.hlo"), *flags)
    pairs = arrays.load_pairs(outputs, Path(f"{stem}.out.npz"))
    for i, ((got, want), result) in enumerate(zip(pairs, case["results"], strict=True)):
        element = result["type"].partition("[")[0]
        complaint = arrays.difference(
            arrays.values(got, element),
            arrays.values(want, element),
            result.get("rtol", 0),
            result.get("atol", 0),
            case.get("signed_zeros", False),
        )
        require(complaint is None, f"result {i}: {complaint}")


def suite_checks(machine: Machine) -> list[Check]:
    """Small suites come first and each is shuffled, so that a deadline leaves a fair sample."""
    suites = []
    for manifest in sorted(machine.kit.glob("suites/cases/*/manifest.json")):
        folder, cases = manifest.parent, json.loads(manifest.read_text())["cases"]
        cases.sort(key=lambda case: hashlib.sha256(case["name"].encode()).digest())
        suites.append(
            [
                Check(
                    f"{folder.name}/{case['name']}",
                    partial(against_record, folder / case["name"], case),
                    suite=folder.name,
                )
                for case in cases
            ]
        )
    return [check for suite in sorted(suites, key=len) for check in suite]
