"""Calls the functions of jax_worker.py in a process of its own, which may crash or hang."""

import json
import sys
from contextlib import suppress
from typing import Any

from machine import Machine, NotRun, Process


class Jax:
    """The process serves many calls, since JAX takes seconds to start. A failure ends it."""

    def __init__(self, machine: Machine, platforms: str) -> None:
        self.machine, self.platforms = machine, platforms
        self.process: Process | None = None

    def start(self) -> Process:
        variables = {
            "JAX_PLATFORMS": self.platforms,
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Or XLA takes most of the GPU's memory.
            "JAX_TRACEBACK_FILTERING": "off",  # So that the error is the last that it prints.
        }
        command = [sys.executable, self.machine.kit / "jax_worker.py"]
        return Process(self.machine, command, variables)

    def call(self, function: str, **arguments: Any) -> Any:
        process, self.process = self.process or self.start(), None
        answer = process.folder / "answer.json"
        answer.unlink(missing_ok=True)
        request = json.dumps([function, arguments, answer], default=str)
        with suppress(BrokenPipeError):  # Its end is reported below.
            process.popen.stdin.write(f"{request}\n".encode())
        process.wait(until=answer.exists)
        if not answer.exists():
            process.finish()
            raise process.failure("JAX ended without an answer")
        self.process = process
        return json.loads(answer.read_text())

    def finish(self) -> None:
        """Requires a clean exit, in which a back end gives up its memory, streams and graphs."""
        if not self.process:
            raise NotRun("no process of JAX was left to end")
        self.process.finish()

    def close(self) -> None:
        if self.process:
            self.process.kill()
