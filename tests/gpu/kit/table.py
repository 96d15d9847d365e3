"""Runs checks, and keeps their table on disk, so that it outlasts a part that is killed."""

import re
import tempfile
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from statistics import geometric_mean

from machine import Failed, Machine, NotRun, OutOfTime

# The columns of figures, with their formats.
FIGURES = {
    "Hilo, ms": ".3f",
    "XLA, ms": ".3f",
    "Speed-up": ".2f",
    "Of copy": ".0%",
    "Of BLAS": ".0%",
    "PyTorch, ms": ".3f",
    "Hilo compiles, s": ".2f",
    "XLA compiles, s": ".2f",
}
AVERAGED = ("Speed-up", "Of copy", "Of BLAS")
MOST_FAILURES_SHOWN = 20  # The log has them all.


class State(Enum):
    PASSED = "passed"
    FAILED = "FAILED"
    NOT_RUN = "not run"


@dataclass
class Outcome:
    """What a check that passed has to say."""

    result: str = "passed"
    figures: dict[str, float] = field(default_factory=dict)
    left_out: str = ""  # Why a part of it did not run.


@dataclass
class Check:
    name: str
    function: Callable[[Machine], Outcome | None]  # Raises Failed or NotRun, unless it passes.
    suite: str | None = None  # The checks of a suite share one row.
    workload_class: str | None = None  # The figures of a class have a row of means.
    alone: bool = False  # It needs the whole GPU.
    sanitizer: str | None = None

    state: State = State.NOT_RUN
    reason: str = "the part ended first"
    outcome: Outcome | None = None


@dataclass(frozen=True)
class Selection:
    pattern: re.Pattern[str]
    shard: int
    shards: int

    def of(self, checks: list[Check]) -> list[Check]:
        matching = [check for check in checks if self.pattern.search(check.name)]
        return matching[self.shard - 1 :: self.shards]


def nothing_selected(_: Machine) -> None:
    raise NotRun("--filter and --shard leave no check")


Row = tuple[str, str, dict[str, float]]


def count_states(checks: list[Check]) -> str:
    counts = Counter(check.state for check in checks)
    return ", ".join(f"{counts[state]} {state.value}" for state in State if counts[state])


def rows_of_checks(checks: list[Check]) -> list[Row]:
    groups: dict[str, list[Check]] = {}
    for check in checks:
        groups.setdefault(check.suite or check.name, []).append(check)
    rows = []
    for name, (first, *others) in groups.items():
        if first.suite:
            rows.append((name, count_states([first, *others]), {}))
        elif first.outcome:
            rows.append((name, first.outcome.result, first.outcome.figures))
        else:
            rows.append((name, first.state.value, {}))
    return rows


def rows_of_means(checks: list[Check]) -> list[Row]:
    rows = []
    for name in dict.fromkeys(check.workload_class for check in checks if check.workload_class):
        members = [check for check in checks if check.workload_class == name]
        figures = [check.outcome.figures for check in members if check.state is State.PASSED]
        if figures:
            columns = [column for column in AVERAGED if column in figures[0]]
            means = {column: geometric_mean(f[column] for f in figures) for column in columns}
            rows.append((f"class {name}", f"mean of {len(figures)} of {len(members)}", means))
    return rows


def markdown(rows: list[Row]) -> list[str]:
    columns = [column for column in FIGURES if any(column in figures for *_, figures in rows)]
    lines = [["Check", "Result", *columns]]
    for name, result, figures in rows:
        cells = [format(figures[c], FIGURES[c]) if c in figures else "" for c in columns]
        lines.append([name, result, *cells])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    formats = [f"{'<' if i < 2 else '>'}{width}" for i, width in enumerate(widths)]
    return [f"| {' | '.join(map(format, line, formats))} |" for line in lines]


def notes(checks: list[Check]) -> list[str]:
    failed = [check for check in checks if check.state is State.FAILED]
    lines = [f"- {check.name} FAILED: {check.reason}" for check in failed[:MOST_FAILURES_SHOWN]]
    if len(failed) > MOST_FAILURES_SHOWN:
        lines.append(f"- The log has {len(failed) - MOST_FAILURES_SHOWN} more failures.")
    reasons = Counter(check.reason for check in checks if check.state is State.NOT_RUN)
    return lines + [f"- {count} not run: {reason}" for reason, count in reasons.items()]


class Table:
    def __init__(
        self, stem: Path, heading: str, machine: Machine, selection: Selection, jobs: int
    ) -> None:
        self.stem, self.heading = stem, heading
        self.machine, self.selection, self.jobs = machine, selection, jobs
        self.checks: list[Check] = []
        self.start = time.monotonic()
        self.lock = threading.RLock()
        self.log = stem.with_suffix(".log")
        self.log.write_text("")

    def require(self, check: Check) -> bool:
        """Runs one check at once, whatever the selection. Tells whether it passed."""
        self.run_all([check])
        return check.state is State.PASSED

    def run(self, checks: list[Check]) -> None:
        self.run_all(self.selection.of(checks) or [Check("the selection", nothing_selected)])

    def run_all(self, checks: list[Check]) -> None:
        self.checks += checks
        self.save()
        for check in checks:
            if check.alone:
                self.attempt(check)
        with ThreadPoolExecutor(self.jobs) as pool:
            list(pool.map(self.attempt, [check for check in checks if not check.alone]))

    def attempt(self, check: Check) -> None:
        start, details = time.monotonic(), []
        try:
            self.machine.deadline.check()
        except OutOfTime as reason:
            check.reason = str(reason)
            return
        try:
            with tempfile.TemporaryDirectory(dir=self.machine.folder) as folder:
                machine = replace(self.machine, folder=Path(folder), sanitizer=check.sanitizer)
                check.outcome = check.function(machine) or Outcome()
            check.reason = check.outcome.left_out
            check.state = State.NOT_RUN if check.reason else State.PASSED
        except NotRun as reason:
            check.reason = str(reason)
        except Failed as error:
            check.state, check.reason = State.FAILED, str(error)
            details = getattr(error, "__notes__", [])
        except Exception as error:  # Such as a result that cannot be read.
            check.state, check.reason = State.FAILED, f"{type(error).__name__}: {error}"
            details = [traceback.format_exc()]
        seconds = time.monotonic() - start
        line = f"{check.name}: {check.state.value} in {seconds:.1f} s. {check.reason}"
        with self.lock, self.log.open("a") as log:
            print(line.rstrip(), *details, sep="\n", file=log)
            self.save()

    def save(self) -> str:
        with self.lock:
            seconds = time.monotonic() - self.start
            paragraphs = [
                [f"## {self.stem.name}"],
                [self.heading],
                markdown(rows_of_checks(self.checks) + rows_of_means(self.checks)),
                notes(self.checks),
                [f"{count_states(self.checks)}, in {seconds:.0f} s."],
            ]
            text = "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"
            draft = self.stem.with_suffix(".draft")
            draft.write_text(text)
            draft.replace(self.stem.with_suffix(".md"))
            return text
