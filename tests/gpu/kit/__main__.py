"""Tests and times the wheel of Hilo that lies beside this script, on this machine's GPU.

  checks      conformance, checkers, streams, graphs, failures and training
  sanitizer   the same under compute-sanitizer
  bench       modules, timed beside XLA
  jax         JAX programs, timed beside XLA

Each part ends by its deadline, and keeps PART.md and PART.log up to date while it runs.
Exit status: 0 if all passed, 1 if something failed, 2 for usage, 3 if something did not run.
"""

import argparse
import hashlib
import os
import re
import shlex
import signal
import sys
import tempfile
import zipfile
from pathlib import Path

import parts
from machine import Deadline, Machine
from table import Selection, State, Table

SCRIPT = Path(__file__).resolve().parent
MOST_JOBS = 8  # Each has a context of its own on the GPU.


def shard(text: str) -> tuple[int, int]:
    number, count = map(int, text.split("/"))
    if not 1 <= number <= count:
        raise ValueError(text)
    return number, count


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text} is no regular expression: {error}") from None


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "kit.pyz", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="by default all, one after another")
    add("--platform", default="cuda", choices=["cuda", "rocm", "cuda-sim", "rocm-sim"])
    add("--out", type=Path, default=Path("results"), help="where the tables and logs go")
    add("--minutes", type=float, default=7.5, help="the deadline of each part (7.5)")
    add("--timeout", type=float, default=120, help="seconds after which one run fails (120)")
    add("--filter", type=pattern, default="", metavar="REGEX", help="of the checks' names")
    add("--shard", type=shard, default="1/1", metavar="K/N", help="every Nth check, from the Kth")
    add("--flags", type=shlex.split, default="", help="further flags for every run of Hilo")
    jobs = min(len(os.sched_getaffinity(0)), MOST_JOBS)
    add("--jobs", type=int, default=jobs, help="checks at a time; a timing always runs alone")
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in parts.PARTS]:
        parser.error(f"there is no part {unknown[0]}; the parts are {', '.join(parts.PARTS)}")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    wheels = list(SCRIPT.parent.glob("hilo-*.whl"))
    if len(wheels) != 1:
        parser.error(f"{SCRIPT.parent} must hold one hilo-*.whl, and holds {len(wheels)}")
    options.wheel = wheels[0]
    return options


def unpack(archive_path: Path, folder: Path) -> Path:
    """Needs no pip, since the wheel works wherever it lies."""
    with zipfile.ZipFile(archive_path) as archive:
        archive.extractall(folder)
    for tool in folder.glob("hilo/bin/*"):
        tool.chmod(0o755)  # zipfile drops the modes.
    return folder


def run_parts(options: argparse.Namespace, scratch: Path) -> set[State]:
    deadline = Deadline()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: deadline.stop())
    machine = Machine(
        kit=unpack(SCRIPT, scratch / "kit"),
        site=unpack(options.wheel, scratch / "site"),
        folder=scratch,
        platform=options.platform,
        flags=options.flags,
        deadline=deadline,
        timeout=options.timeout,
    )
    digest = hashlib.sha256(options.wheel.read_bytes()).hexdigest()[:12]
    heading = f"{options.wheel.name} (SHA-256 {digest}), with {shlex.join(machine.hilo_flags)}."
    if machine.is_simulated:
        heading += " This is a simulator, so the times mean nothing."
    options.out.mkdir(parents=True, exist_ok=True)
    selection = Selection(options.filter, *options.shard)
    states = set()
    for part in options.parts or parts.PARTS:
        deadline.restart(60 * options.minutes)
        table = Table(options.out / part, heading, machine, selection, options.jobs)
        parts.run(part, machine, table)
        print(table.save(), flush=True)
        states |= {check.state for check in table.checks}
    return states


def main() -> int | str:
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory(prefix="hilo-kit-", ignore_cleanup_errors=True) as scratch:
            states = run_parts(options, Path(scratch))
    except (OSError, zipfile.BadZipFile) as error:
        return f"error: {error}"
    return 1 if State.FAILED in states else 3 if State.NOT_RUN in states else 0


if __name__ == "__main__":
    sys.exit(main())
