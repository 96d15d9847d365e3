"""Starts Hilo's tools and other processes, and ends them when their time is up."""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

SANITIZER = "compute-sanitizer"
SANITIZER_FLAGS = (
    "--target-processes=application-only",  # Not ptxas.
    "--report-api-errors=no",  # Hilo checks each call itself, and some probes make one fail.
    "--launch-timeout=0",  # The kit has its own.
    "--max-connections=256",  # Several run at a time.
)
# A log without a summary means that nothing was checked.
CLEAN_SUMMARY = re.compile(r"ERROR SUMMARY: 0 errors|RACECHECK SUMMARY: 0 hazards")
LACK_OF_DEVICES = re.compile(r"\d+ devices are needed.*|cannot load lib[nr]ccl\S*")
PYTHON_FRAMES = re.compile(r"Traceback \(most recent call last\):\n(?: .*\n)*")
POLL_SECONDS = 0.02
SECONDS_TO_DIE = 3  # A process that hangs inside the driver may outlast SIGKILL.
BRIEF_CHARACTERS = 300


class Failed(Exception):
    """The table gets the message, and the log the exception's notes too."""


class NotRun(Exception):
    """This machine lacks something that a check needs."""


class OutOfTime(NotRun):
    pass


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failed(complaint)


class Deadline:
    def __init__(self) -> None:
        self.end = float("inf")
        self.is_stopped = False

    def restart(self, seconds: float) -> None:
        self.end = time.monotonic() + seconds

    def stop(self) -> None:
        self.is_stopped = True

    def check(self) -> None:
        if self.is_stopped:
            raise OutOfTime("the kit was stopped")
        if time.monotonic() >= self.end:
            raise OutOfTime("the part's time was up")


@dataclass(frozen=True)
class Machine:
    """What a check runs on. Each check gets a copy with a folder of its own."""

    kit: Path  # The unpacked script.
    site: Path  # The unpacked wheel.
    folder: Path
    platform: str
    flags: list[str]
    deadline: Deadline
    timeout: float
    sanitizer: str | None = None  # The tool of compute-sanitizer that watches each run.

    @property
    def is_simulated(self) -> bool:
        return self.platform.endswith("-sim")

    @property
    def hilo_flags(self) -> list[str]:
        return [f"--platform={self.platform}", *self.flags]

    @property
    def rows(self) -> int:
        """What ROWS stands for in modules/. On a GPU, no cache then holds an array."""
        return 16 if self.is_simulated else 8192

    def environment(self) -> dict[str, str]:
        def path_list(variable: str, *folders: str) -> dict[str, str]:
            return {variable: os.pathsep.join(filter(None, [*folders, os.environ.get(variable)]))}

        return (
            os.environ
            | path_list("PYTHONPATH", str(self.site))
            | path_list("HILO_PACKAGE_PATH", *sys.path)  # Where NVIDIA's wheels are.
            | {"HILO_FLAGS": shlex.join(self.hilo_flags)}
        )

    def modules(self, file: str) -> dict[str, str]:
        """The modules of one file of modules/, by name."""
        reducers = (self.kit / "modules/reducers.hlo").read_text()
        text = (self.kit / f"modules/{file}.hlo").read_text().replace("ROWS", str(self.rows))
        modules = {}
        for section in text.split("// ----- ")[1:]:
            name, body = section.split("\n", 1)
            header = re.match(r"(HloModule .*\n)?", body).group()
            modules[name] = (header or f"HloModule {name}\n") + reducers + body[len(header) :]
        return modules

    def module(self, file: str, name: str) -> Path:
        path = self.folder / f"{name}.hlo"
        path.write_text(self.modules(file)[name])
        return path

    def run(self, module: Path, *flags: str, status: int = 0) -> "Process":
        """Runs hilo-run, which must end with `status`."""
        command = [self.site / "hilo/bin/hilo-run", module, *self.hilo_flags, *flags]
        return Process(self, command).finish(status)


class Process:
    """Its output goes to files, so that neither a full pipe nor a stuck process holds the kit."""

    def __init__(
        self,
        machine: Machine,
        command: Sequence[str | Path],
        variables: dict[str, str] | None = None,
    ) -> None:
        machine.deadline.check()
        self.machine = machine
        self.folder = Path(tempfile.mkdtemp(dir=machine.folder))
        if machine.sanitizer:
            where = f"--log-file={self.folder / 'sanitizer'}"
            command = [SANITIZER, f"--tool={machine.sanitizer}", *SANITIZER_FLAGS, where, *command]
        self.command = [str(word) for word in command]
        with (self.folder / "stdout").open("w") as out, (self.folder / "stderr").open("w") as err:
            try:
                self.popen = subprocess.Popen(
                    self.command,
                    stdin=subprocess.PIPE,
                    stdout=out,
                    stderr=err,
                    bufsize=0,
                    env=machine.environment() | (variables or {}),
                    process_group=0,
                )
            except PermissionError as error:
                raise Failed(f"{error}; set TMPDIR to a folder where programs may run") from None

    def read(self, name: str) -> str:
        path = self.folder / name
        return path.read_text(errors="replace") if path.exists() else ""

    @property
    def stdout(self) -> str:
        return self.read("stdout")

    @property
    def stderr(self) -> str:
        return self.read("stderr")

    def failure(self, complaint: str) -> Failed:
        last_words = " ".join(PYTHON_FRAMES.split(self.stderr)[-1].split())[-BRIEF_CHARACTERS:]
        error = Failed(f"{complaint}: {last_words}" if last_words else complaint)
        error.add_note(f"$ {shlex.join(self.command)}\n{self.stderr}{self.read('sanitizer')}")
        return error

    def kill(self) -> None:
        self.popen.stdin.close()
        if self.popen.poll() is None:
            os.killpg(self.popen.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):
                self.popen.wait(SECONDS_TO_DIE)

    def wait(self, until: Callable[[], bool] = lambda: False) -> None:
        """Returns when the process has ended or `until` holds. Kills it if it takes too long."""
        start = time.monotonic()
        try:
            while self.popen.poll() is None and not until():
                self.machine.deadline.check()
                if time.monotonic() - start > self.machine.timeout:
                    raise self.failure(f"still running after {self.machine.timeout:g} s")
                time.sleep(POLL_SECONDS)
        except BaseException:
            self.kill()
            raise

    def finish(self, status: int = 0) -> "Process":
        """Waits for the end, which must come with `status` and with no finding of the sanitizer."""
        self.popen.stdin.close()
        self.wait()
        actual = self.popen.returncode
        if actual != status and (lack := LACK_OF_DEVICES.search(self.stderr)):
            raise NotRun(lack.group())
        if self.machine.sanitizer and not CLEAN_SUMMARY.search(log := self.read("sanitizer")):
            first_words = " ".join(log.replace("=========", "").split())[:BRIEF_CHARACTERS]
            raise self.failure(first_words or f"{SANITIZER} left no log")
        if actual != status:
            raise self.failure(signal.strsignal(-actual) if actual < 0 else f"exit status {actual}")
        return self
