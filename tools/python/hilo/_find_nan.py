"""Asks hilo-debug where the NaN in the result of a JAX function came from."""

import html
import json
import linecache
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from hilo import _dump, _flags, _native

_CHECK_FIRED = 3  # The exit status of a tool that has found something.


@dataclass(frozen=True, repr=False)
class Finding:
    """The instruction that made, from operands that are not NaN, a NaN that reaches the result."""

    kind: str
    instruction: str  # Empty if the result is NaN only on a back end other than Hilo.
    computation: str
    op_name: str
    source_file: str | None  # None for an argument.
    source_line: int | None
    iterations: tuple[int, ...]  # The zero-based trip of each enclosing loop, outermost first.
    explanation: str  # All that hilo-debug has to say, for a person.
    reason: str = ""  # Such as "index 12 is out of range for dimension 0 of f32[10,4]".

    def __repr__(self) -> str:
        return self.explanation

    def _repr_html_(self) -> str:
        rows = [("operation", self.op_name), ("instruction", self.instruction)]
        if self.source_file and self.source_line:
            code = linecache.getline(self.source_file, self.source_line).strip()
            rows = [("source", f"{self.source_file}:{self.source_line}"), ("code", code), *rows]
        rows += [("loop trips", ", ".join(map(str, self.iterations))), ("reason", self.reason)]
        cells = "".join(
            f'<tr><th>{name}</th><td style="text-align:left"><code>{html.escape(value)}</code></tr>'
            for name, value in rows
            if value
        )
        return (
            f"<table><caption>Origin of the NaN</caption>{cells}</table>"
            f"<details><summary>Details</summary><pre>{html.escape(self.explanation)}</pre></details>"
        )


def _search(files: _dump.Dump, *flags: str) -> Finding | None:
    report = files.module.with_name("report.json")
    command = [str(_native.tool_path("hilo-debug")), "nan", *files.arguments]
    command += [f"--report={report}", *_flags.for_tools(), *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, _CHECK_FIRED):
        raise RuntimeError(done.stderr.strip())
    findings = json.loads(report.read_text(encoding="utf-8"))["findings"]
    if not findings:
        return None
    origin = findings[0].get("fill", findings[0])
    return Finding(
        kind=origin["kind"],
        instruction=origin["instruction"],
        computation=origin["computation"],
        op_name=origin["op_name"] or "",
        source_file=origin["source_file"] or None,
        source_line=origin["source_line"] or None,
        iterations=tuple(origin["iterations"]),
        explanation=done.stdout.strip(),
        reason=origin.get("reason", ""),
    )


def _nan_on_jax_back_end(
    fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> str | None:
    """Runs the call under jit where JAX would, and says where its result has a NaN, if it does."""
    # Not at the top, since the tools start through this package and need none of them.
    import jax
    import numpy as np

    from hilo import _jax

    traced, args, kwargs = _dump.trace(fn, args, kwargs)
    compiled = _jax.lower_without_callbacks(traced).compile()
    shardings = jax.tree.leaves(compiled.output_shardings)
    platforms = {device.platform for sharding in shardings for device in sharding.device_set}
    if platforms <= {_jax.NAME}:
        return None  # The search has run the same code.
    with jax.debug_nans(False), jax.debug_infs(False):
        results = jax.tree.leaves(compiled(*args, **kwargs))
    for number, result in enumerate(results):
        if not jax.numpy.issubdtype(result.dtype, jax.numpy.inexact):
            continue
        places = np.argwhere(np.isnan(np.asarray(result)))
        if len(places) > 0:
            element = f", at {places[0].tolist()}," if result.ndim > 0 else ""
            return f"Result {number}{element} is NaN on JAX's back end {platforms.pop()}"
    return None


def find_nan(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Finding | None:
    """The origin of the NaN in `fn(*args, **kwargs)`, or None if the result holds no NaN.

    Runs the function on the platform that HILO_FLAGS names and, if it finds none there, on the back
    end that JAX would use. It leaves the arguments as they are.
    """
    with tempfile.TemporaryDirectory(prefix="hilo-") as directory:
        files = _dump.dump(fn, *args, path=directory, **kwargs)
        if finding := _search(files):
            return finding
        elsewhere = _nan_on_jax_back_end(fn, args, kwargs)
        if elsewhere is None:
            return None
        finding = _search(files, "--fast_math=true")
    difference = f"{elsewhere}, but no result is NaN on Hilo"
    liberties = "fuses a multiply with an add and flushes denormals"
    if finding:
        preface = f"{difference}. One is with --fast_math, which like XLA {liberties}:"
        return replace(finding, explanation=f"{preface}\n{finding.explanation}")
    explanation = (
        f"{difference}, so its origin is not known. XLA {liberties}, sums in another order and has "
        "other math functions. jax.debug_nans looks on that back end."
    )
    return Finding("nan", "", "", "", None, None, (), explanation, reason=difference)
