"""Times modules and JAX programs beside XLA on the same GPU.

Results are held to those of XLA:CPU, since XLA:GPU multiplies f32 matrices in TF32.
"""

import json
import re
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import arrays
import numpy as np
import training
from jax_client import Jax
from machine import Failed, Machine, NotRun
from table import Check, Outcome, Table

REPEATS = 24
COPY_COLUMNS = 16384  # Of the f32 array in the probe "copy".
# With Hilo's flags. A loop that records its graph again and again is no faster than one with none.
TRAINING_LOOPS = {"a training loop": [], "a training loop, no graphs": ["--use_graphs=false"]}

# The type, and the rows, columns and steps in units of a quarter of the machine's rows.
MATMULS = [("bf16", 2, 2, 2), ("f16", 1, 1, 1), ("bf16", 4, 1, 1), ("f32", 1, 1, 1)]
ATTENTIONS = ("forward", "gradient", "decoding")

Timing = dict[str, Any]  # hilo-run's report, or the same keys from jax_worker.py.


def run_seconds(timing: Timing) -> float:
    """The first third of the runs warm up and record graphs, so they do not count."""
    return median(timing["run_seconds"][len(timing["run_seconds"]) // 3 :])


def figures(side: str, timing: Timing) -> dict[str, float]:
    return {
        f"{side}, ms": 1e3 * run_seconds(timing),
        f"{side} compiles, s": timing["compile_seconds"],
    }


class Race:
    def __init__(self, machine: Machine) -> None:
        self.repeats = 1 if machine.is_simulated else REPEATS
        self.backend = "cpu" if machine.is_simulated else machine.platform
        self.hilo = Jax(machine, "hilo,cpu")
        self.peer = Jax(machine, self.backend)
        # Apart from the peer, so that results are checked where JAX has no plugin for the GPU.
        self.reference = self.peer if machine.is_simulated else Jax(machine, "cpu")
        self.lack_of_peer = ""
        self.copy_bandwidth = 0.0

    def close(self) -> None:
        for jax in (self.hilo, self.peer, self.reference):
            jax.close()

    def find_peer(self, _: Machine) -> Outcome:
        try:
            return Outcome(self.peer.call("describe", backend=self.backend))
        except Failed as error:
            self.lack_of_peer = f"XLA does not start on {self.backend}: {error}"
            raise NotRun(self.lack_of_peer) from None

    def time_hilo_run(self, machine: Machine, module: Path, *flags: str) -> Timing:
        process = machine.run(module, f"--num_repeats={self.repeats}", "--report=-", *flags)
        return json.loads(process.stdout)

    def time_copy(self, machine: Machine) -> Outcome:
        timing = self.time_hilo_run(machine, machine.module("probes", "copy"))
        self.copy_bandwidth = 2 * machine.rows * COPY_COLUMNS * 4 / run_seconds(timing)
        return Outcome(f"{self.copy_bandwidth / 1e9:.0f} GB/s", figures("Hilo", timing))

    def run_reference(
        self, machine: Machine, function: str, repeats: int = 1, **arguments: Any
    ) -> Path:
        outputs = machine.folder / "xla.npz"
        try:
            self.reference.call(
                function, backend="cpu", repeats=repeats, outputs=outputs, **arguments
            )
        except Failed as error:
            raise NotRun(f"XLA:CPU gives no results to compare with: {error}") from None
        return outputs

    def beside_peer(self, ours: Timing, function: str, **arguments: Any) -> Outcome:
        outcome = Outcome("agrees", figures("Hilo", ours), left_out=self.lack_of_peer)
        if not outcome.left_out:
            try:
                theirs = self.peer.call(
                    function, backend=self.backend, repeats=self.repeats, **arguments
                )
                outcome.figures |= figures("XLA", theirs)
                outcome.figures["Speed-up"] = run_seconds(theirs) / run_seconds(ours)
            except (Failed, NotRun) as error:
                outcome.left_out = f"XLA's time: {error}"
        return outcome

    def race_module(self, workload: dict[str, Any], text: str, machine: Machine) -> Outcome:
        module, inputs, outputs = (machine.folder / n for n in ("module.hlo", "in.npz", "hilo.npz"))
        module.write_text(text)
        rng = np.random.default_rng(0)
        arrays.save(inputs, [arrays.draw(description, rng) for description in workload["inputs"]])
        ours = self.time_hilo_run(machine, module, f"--inputs={inputs}", f"--outputs={outputs}")
        wanted = self.run_reference(machine, "run_module", module=module, inputs=inputs)
        arrays.require_close_elements(outputs, wanted, workload["tolerance"])
        outcome = self.beside_peer(ours, "run_module", module=module, inputs=inputs)
        if self.copy_bandwidth and workload["class"] == "fusion":
            moved = sum(x.nbytes for path in (inputs, outputs) for x in arrays.load(path))
            outcome.figures["Of copy"] = moved / run_seconds(ours) / self.copy_bandwidth
        return outcome

    def race_matmul(self, type_: str, sizes: list[int], machine: Machine) -> Outcome:
        """The library gets the product as a dot. As a convolution, it is generated."""
        m, n, k = (max(size * machine.rows // 4, 16) for size in sizes)
        spellings = {
            "library": "dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
            "generated": "convolution(a, b), dim_labels=bf_io->bf",
        }
        seconds = {}
        for name, product in spellings.items():
            module = machine.folder / f"{name}.hlo"
            module.write_text(f"""ENTRY main {{
              a = {type_}[{m},{k}] parameter(0)
              b = {type_}[{k},{n}] parameter(1)
              ROOT c = {type_}[{m},{n}] {product}
            }}""")
            outputs = f"--outputs={machine.folder / name}.npz"
            seconds[name] = run_seconds(self.time_hilo_run(machine, module, outputs))
        got, wanted = (machine.folder / f"{name}.npz" for name in ("generated", "library"))
        arrays.require_close_norms(got, wanted, 1e-5 if type_ == "f32" else 0.01)
        share = seconds["library"] / seconds["generated"]
        return Outcome("agrees", {"Hilo, ms": 1e3 * seconds["generated"], "Of BLAS": share})

    def race_attention(self, kind: str, machine: Machine) -> Outcome:
        outputs = machine.folder / "hilo.npz"
        attention = {"kind": kind, "length": machine.rows // 4}
        ours = self.hilo.call(
            "run_attention", backend="hilo", repeats=self.repeats, outputs=outputs, **attention
        )
        wanted = self.run_reference(machine, "run_attention", **attention)
        arrays.require_close_norms(outputs, wanted, 0.02)
        outcome = self.beside_peer(ours, "run_attention", **attention)
        if machine.is_simulated:
            return outcome
        try:
            with closing(Jax(machine, "cpu")) as worker:  # So that JAX leaves the GPU to PyTorch.
                theirs = worker.call("run_torch_attention", repeats=self.repeats, **attention)
            outcome.figures["PyTorch, ms"] = 1e3 * run_seconds(theirs)
        except Failed as error:
            outcome.left_out = f"PyTorch's time: {error}"
        return outcome

    def race_program(self, file: Path, name: str, tolerance: float, machine: Machine) -> Outcome:
        outputs, program = machine.folder / "hilo.npz", {"file": file, "name": name}
        ours = self.hilo.call(
            "run_program", backend="hilo", repeats=self.repeats, outputs=outputs, **program
        )
        wanted = self.run_reference(machine, "run_program", **program)
        arrays.require_close_norms(outputs, wanted, tolerance)
        return self.beside_peer(ours, "run_program", **program)

    def race_training(self, flags: list[str], machine: Machine) -> Outcome:
        outputs = machine.folder / "hilo.npz"
        with closing(Jax(replace(machine, flags=machine.flags + flags), "hilo,cpu")) as jax:
            ours = jax.call("train", backend="hilo", repeats=self.repeats, outputs=outputs)
        wanted = self.run_reference(machine, "train", repeats=self.repeats)
        arrays.require_close_norms(outputs, wanted, training.TOLERANCE)
        return self.beside_peer(ours, "train")


def own_workload(name: str, text: str, kind: str | None) -> tuple[dict[str, Any], str]:
    shapes = re.findall(r"(\S+) parameter\(", text[text.index("ENTRY") :])
    inputs = [f"{shape} normal(0,1)" for shape in shapes]
    tolerance = 0.02 if "bf16" in text else 1e-4
    return {"name": name, "class": kind, "inputs": inputs, "tolerance": tolerance}, text


def workloads(machine: Machine) -> list[tuple[dict[str, Any], str]]:
    """Each as an entry of a manifest, with the text of its module."""
    found = [own_workload("an empty run", machine.modules("probes")["empty"], None)]
    found += [own_workload(*pair, "fusion") for pair in machine.modules("workloads").items()]
    for manifest in sorted(machine.kit.glob("suites/workloads/*/manifest.json")):
        for entry in json.loads(manifest.read_text())["workloads"]:
            text = (manifest.parent / f"{entry['name']}.hlo").read_text()
            found.append((entry | {"name": f"{manifest.parent.name}/{entry['name']}"}, text))
    return found


def modules(machine: Machine, table: Table) -> None:
    with closing(Race(machine)) as race:
        table.require(Check("XLA", race.find_peer))
        table.require(Check("a copy", race.time_copy))
        matmuls = [
            Check(
                f"matmul {type_} {'x'.join(str(size * machine.rows // 4) for size in sizes)}",
                partial(race.race_matmul, type_, sizes),
                workload_class="generated matmul",
                alone=True,
            )
            for type_, *sizes in MATMULS
        ]
        table.run(
            matmuls
            + [
                Check(
                    workload["name"],
                    partial(race.race_module, workload, text),
                    workload_class=workload["class"],
                    alone=True,
                )
                for workload, text in workloads(machine)
            ]
        )


def programs(machine: Machine, table: Table) -> None:
    suites = {f"{file.stem}/": file for file in sorted(machine.kit.glob("suites/programs/*.py"))}
    checks: list[Check] = []

    def read_programs(_: Machine) -> Outcome:
        for prefix, file in ({"": machine.kit / "programs.py"} | suites).items():
            for name, kind, tolerance in race.reference.call("list_programs", file=file):
                function = partial(race.race_program, file, name, tolerance)
                checks.append(Check(prefix + name, function, workload_class=kind, alone=True))
        return Outcome(f"{len(checks)} found")

    with closing(Race(machine)) as race:
        table.require(Check("XLA", race.find_peer))
        if table.require(Check("the programs", read_programs)):
            loops = [
                Check(name, partial(race.race_training, flags), alone=True)
                for name, flags in TRAINING_LOOPS.items()
            ]
            attentions = [
                Check(f"attention, {kind}", partial(race.race_attention, kind), alone=True)
                for kind in ATTENTIONS
            ]
            table.run(loops + attentions + checks)
            table.require(Check("a clean exit", lambda _: race.hilo.finish()))
