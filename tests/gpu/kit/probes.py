"""The checker kernels, streams, graphs and the paths of failure."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import arrays
import numpy as np
from machine import Machine, Process, require
from table import Check

EXACTLY = ("--reference_platform=interpreter", "--abs_error_bound=0", "--rel_error_bound=0")
CHECK_FIRED = 3
OUT_OF_MEMORY = "Out of memory allocating"


def log_of(machine: Machine, checker: str, *flags: str) -> list[dict[str, Any]]:
    """Runs the probe that has the checker's name, and returns the entries of its log."""
    log = machine.folder / "checks.log"
    machine.run(machine.module("probes", checker), f"--{checker}={log}", *flags)
    command = [machine.site / "hilo/bin/hilo-debug", "log", log, "--json"]
    on_host = replace(machine, sanitizer=None)
    return json.loads(Process(on_host, command).finish().stdout)["entries"]


def float_check(machine: Machine) -> None:
    wanted = {"nan_count": 3, "inf_count": 6, "zero_count": 0, "min": 3, "max": 33342}
    last = log_of(machine, "float_check")[-1]
    got = {key: last[key] for key in wanted}
    require(got == wanted, f"the log has {got}, not {wanted}")


def checksums_of(array: np.ndarray) -> tuple[int, int]:
    """The xor and the hash that docs/checkers.md defines, for under 2^32 words."""
    words = np.frombuffer(array.tobytes() + bytes(-array.nbytes % 4), "<u4")
    a = words + np.arange(len(words), dtype="u4") * np.uint32(0x9E3779B9)
    b = (a ^ a >> 16) * np.uint32(0xBB67AE85)
    c = b ^ b >> 15
    d = c * np.uint32(0x510E527F)
    high, low = np.bitwise_xor.reduce(c), np.sum(d ^ d >> 16, dtype="u4")
    return int(np.bitwise_xor.reduce(words)), int(high) << 32 | int(low)


def checksums(machine: Machine) -> None:
    rng = np.random.default_rng(0)
    x, y = rng.integers(-(2**31), 2**31, 100003, "i4"), rng.integers(-128, 128, 1001, "i1")
    inputs = machine.folder / "in.npz"
    arrays.save(inputs, [x, y])
    entries = log_of(machine, "checksums", f"--inputs={inputs}")
    got = sorted((entry["xor"], entry["hash"]) for entry in entries)
    wanted = sorted(map(checksums_of, (x, y, x * x, y + y)))
    require(got == wanted, f"the log has {got}, not {wanted}")


def origin_of_a_nan(machine: Machine) -> None:
    module = machine.module("probes", "float_check")
    process = machine.run(module, "--detect_nan=fail", "--report=-", status=CHECK_FIRED)
    origin = json.loads(process.stdout)["findings"][0]["instruction"]
    require(origin == "quotient", f"it names {origin}, not quotient")


def streams(machine: Machine) -> None:
    trace = machine.folder / "trace.json"
    machine.run(machine.module("probes", "streams"), f"--profile={trace}", *EXACTLY)
    events = json.loads(trace.read_text())["traceEvents"]
    require(len({event["tid"] for event in events}) > 1, "all commands ran on one stream")


def graphs(machine: Machine) -> None:
    machine.run(machine.module("probes", "streams"), "--num_repeats=10", *EXACTLY)


def no_graphs(machine: Machine) -> None:
    module = machine.module("probes", "streams")
    machine.run(module, "--use_graphs=false", *EXACTLY)
    machine.run(module, "--launch_blocking", *EXACTLY)


def expect_error(machine: Machine, text: str, module: Path, *flags: str) -> None:
    outputs = machine.folder / "never.npz"
    process = machine.run(module, f"--outputs={outputs}", *flags, status=1)
    if text not in process.stderr:
        raise process.failure(f"the error lacks '{text}'")
    require(not outputs.exists(), "a run that failed has left an output file")


def out_of_memory(machine: Machine) -> None:
    huge, loop = (machine.module("probes", name) for name in ("one_huge_array", "streams"))
    expect_error(machine, f"{OUT_OF_MEMORY} 4503599627370496 bytes", huge)
    expect_error(machine, OUT_OF_MEMORY, loop, "--memory_limit=40000")


def injected_failures(machine: Machine) -> None:
    module = machine.module("probes", "streams")
    expect_error(machine, OUT_OF_MEMORY, module, "--inject=alloc:5")
    expect_error(machine, "inject", module, "--inject=copy:4")


def fill_device(machine: Machine) -> None:
    """Each array has 4 GiB and fits, so it is the driver that refuses one. Together: 1 TiB."""
    shape, count = "f32[8192,131072]", 256
    module = machine.folder / "many_arrays.hlo"
    module.write_text(f"""ENTRY main {{
      x = f32[] parameter(0)
      a = {shape} broadcast(x), dimensions={{}}
      ROOT all = ({", ".join([shape] * count)}) tuple({", ".join(["a"] * count)})
    }}""")
    expect_error(machine, OUT_OF_MEMORY, module)


def full_device() -> Check:
    return Check("a full device", fill_device, alone=True)


def checks() -> list[Check]:
    return [
        Check("float check", float_check),
        Check("checksums", checksums),
        Check("origin of a NaN", origin_of_a_nan),
        Check("streams", streams),
        Check("graphs", graphs),
        Check("no graphs", no_graphs),
        Check("out of memory", out_of_memory),
        Check("injected failures", injected_failures),
    ]
