#!/usr/bin/env python3
"""Compiles dumps of real models, runs those that fit, and prints a table of times and memory.

    tests/bench/models.py DIR --results=models.json [--only=REGEX]

A cell has the processor time of the whole process and its peak resident memory. A target's column
is of `hilo-opt --stage=executable`. The column "run" is of a compile and one run on one thread.
"Needs" gives the memory of a module that was too large to run.

Each figure goes to the results file when it is measured, and one that is there already is not
measured again, so a long run can be made in slices.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import asdict, dataclass
from pathlib import Path

TARGETS = {
    "cpu": ["--platform=cpu"],
    "sm_90": ["--platform=cuda", "--arch=sm_90"],
    "gfx942": ["--platform=rocm", "--arch=gfx942"],
}
STEPS = [*TARGETS, "run"]
MOST_COMPILE_SECONDS = 180
MOST_COMPILE_BYTES = 4 << 30

# For the GPUs, one module stands for its family: the training step, or else one of these.
WITHOUT_TRAINING = re.compile(
    r"alphafold3_inference$|colabfold_inference$|gemma2_2b|gemma4_2b|mobilenet|diffrax"
    r"|mass_matrix|slow_0428.module_0006"
)
EXPECTED_REFUSAL = re.compile(r"custom call '(.*?)' is not registered|(\S+) names device")


@dataclass
class Measure:
    verdict: str  # "ok", "refused", "too large", "too slow" or "crashed"
    wall_seconds: float
    cpu_seconds: float  # Of all threads, and of the programs that it started.
    peak_bytes: int
    message: str


def measure(command: list[str], limit_seconds: float) -> Measure:
    with tempfile.TemporaryFile("w+") as log:
        start = time.monotonic()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        timer = threading.Timer(limit_seconds, os.kill, [process.pid, signal.SIGKILL])
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        timer.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
        wall = time.monotonic() - start
        log.seek(0)
        message = next((line.strip() for line in log if "error" in line), "")
    verdict = {0: "ok", 1: "refused"}.get(process.returncode, "crashed")
    if wall >= limit_seconds:
        verdict = "too slow"
    return Measure(verdict, wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10, message)


def measure_run(path: Path, args: argparse.Namespace) -> Measure:
    command = [f"{args.bin}/hilo-opt", str(path), "--stage=buffer-assignment"]
    listing = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    sizes = re.findall(r"^allocation \d+: (\d+) bytes", listing, re.MULTILINE)
    if (needed := sum(map(int, sizes))) > args.run_gib * 2**30:
        return Measure("too large", 0, 0, needed, "")
    flags = ["--elided_constants=random", "--threads=1"]
    return measure([f"{args.bin}/hilo-run", str(path), *flags], args.run_seconds)


def measure_step(step: str, path: Path, args: argparse.Namespace) -> Measure:
    if step == "run":
        return measure_run(path, args)
    with tempfile.TemporaryDirectory() as scratch:
        flags = [*TARGETS[step], "--stage=executable", "-o", f"{scratch}/executable"]
        return measure([f"{args.bin}/hilo-opt", str(path), *flags], MOST_COMPILE_SECONDS)


def cell(result: Measure | None) -> str:
    if result is None:
        return ""
    if result.verdict == "ok":
        return f"{result.cpu_seconds:.1f} s, {result.peak_bytes >> 20} MiB"
    if result.verdict == "too large":
        return f"needs {result.peak_bytes / 2**30:.1f} GiB"
    if result.verdict == "too slow":
        return f"stopped after {result.cpu_seconds:.0f} s"
    cause = EXPECTED_REFUSAL.search(result.message)
    return result.verdict + (f": `{cause[1] or cause[2]}`" if cause else "")


def table(results: dict[str, dict[str, Measure]]) -> str:
    lines = ["| Module | " + " | ".join(STEPS) + " |", "|---|" + "--:|" * len(STEPS)]
    for name, row in sorted(results.items()):
        lines.append(f"| `{name}` | " + " | ".join(cell(row.get(s)) for s in STEPS) + " |")
    return "\n".join(lines) + "\n"


def is_fault(step: str, result: Measure) -> bool:
    if result.verdict == "refused":
        return not EXPECTED_REFUSAL.search(result.message)
    if step == "run":
        return result.verdict == "crashed"
    return result.verdict != "ok" or result.peak_bytes > MOST_COMPILE_BYTES


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="holds *.hlo and *.hlo.gz")
    parser.add_argument("--bin", default="build/bin")
    parser.add_argument("--results", type=Path, required=True, metavar="FILE")
    parser.add_argument("--only", type=re.compile, default="", metavar="REGEX")
    parser.add_argument("--steps", default=",".join(STEPS), help="default: %(default)s")
    parser.add_argument("--run_gib", type=float, default=6, help="default: %(default)s")
    parser.add_argument("--run_seconds", type=float, default=60, help="default: %(default)s")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    saved = json.loads(args.results.read_text()) if args.results.exists() else {}
    results = {n: {s: Measure(**m) for s, m in row.items()} for n, row in saved.items()}
    for path in sorted(args.folder.glob("*.hlo*")):
        name = path.name.split(".hlo")[0]
        if not args.only.search(name):
            continue
        row = results.setdefault(name, {})
        stands_for_family = name.endswith("_training") or WITHOUT_TRAINING.search(name)
        for step in args.steps.split(","):
            if step in row or not (step in ("cpu", "run") or stands_for_family):
                continue
            if step == "run" and "_multi" in name:  # These are meant for several devices.
                continue
            row[step] = measure_step(step, path, args)
            print(name, step, cell(row[step]), row[step].message[:200], flush=True)
            args.results.write_text(json.dumps(results, default=asdict, indent=1))
    print(table(results))
    faults = [f"{n} {s}" for n, row in results.items() for s, m in row.items() if is_fault(s, m)]
    print("Faults:", ", ".join(faults) or "none")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
