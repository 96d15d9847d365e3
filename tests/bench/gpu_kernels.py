#!/usr/bin/env python3
"""Measures the GPU kernels of a folder of modules, with no GPU, and prints a Markdown table.

  tests/bench/gpu_kernels.py FOLDER [--filter REGEX] [--passes NAME=N] [--check]

For each FOLDER/*.hlo, on sm_90 and gfx942:

  Registers  The most of any kernel, from ptxas and from the AMD assembly's metadata.
  Local      The most bytes of spills, stack and scratch memory of any kernel's thread.
  Filled     Of the launches with work enough, those that have a block for each multiprocessor.

Memory traffic is counted on the simulators: for the class "fusion" if FOLDER/manifest.json gives
each workload a class, and else for all.

  Sectors    The report's sector_efficiency.
  Conflicts  Its bank_conflicts.
  Bytes      Its bytes_read and bytes_written, over the size of the parameters and results.

The goals, which --check enforces, are no local memory, all launches filled, a sector efficiency of
0.9 or more, no conflicts, and at most 1.3 times the least bytes. No kernel can move less than each
parameter and result once; --passes raises that for an algorithm that must read its input again.
"""

import argparse
import json
import math
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

LEAST_SECTOR_EFFICIENCY = 0.9
MOST_BYTES_RATIO = 1.3
# For each multiprocessor: the f32 elements of a block whose 256 threads load 16 bytes each.
ENOUGH_WORK = 1024


@dataclass(frozen=True)
class Resources:
    registers: int
    local_bytes: int


@dataclass(frozen=True)
class Device:
    platform: str
    arch: str
    multiprocessors: int
    assembly_stage: str
    resources: Callable[[str, str], Resources]


@dataclass(frozen=True)
class Traffic:
    sector_efficiency: float
    bank_conflicts: int
    bytes_ratio: float


def run(*command: str | Path) -> str:
    """Gives all that the command prints, and ends the script if it fails."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        sys.exit(f"error: {' '.join(map(str, command))} failed:\n{done.stdout}")
    return done.stdout


def most(pattern: str, text: str) -> int:
    numbers = re.findall(pattern, text)
    if not numbers:
        sys.exit(f"error: the assembler's report has no match for '{pattern}'")
    return max(map(int, numbers))


def nvidia_resources(ptx: str, arch: str) -> Resources:
    ptxas = shutil.which("ptxas") or "/usr/local/cuda/bin/ptxas"
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "kernels.ptx")
        source.write_text(ptx)
        report = run(ptxas, "-v", "--gpu-name", arch, "-o", Path(scratch, "kernels.cubin"), source)
    return Resources(
        most(r"Used (\d+) registers", report), most(r"(\d+) bytes (?:stack frame|spill)", report)
    )


def amd_resources(assembly: str, _arch: str) -> Resources:
    """A vector register may spill to an accumulation register, and a scalar one to a lane."""
    return Resources(
        most(r"\.vgpr_count: +(\d+)", assembly),
        max(
            most(r"\.private_segment_fixed_size: +(\d+)", assembly),
            4 * most(r"\.[sv]gpr_spill_count: +(\d+)", assembly),
        ),
    )


DEVICES = (
    Device("cuda", "sm_90", 132, "ptx", nvidia_resources),  # H100 SXM
    Device("rocm", "gfx942", 304, "amdgcn", amd_resources),  # MI300X
)


def largest_array(shape: str) -> int:
    sizes = re.findall(r"\w\[([\d,]*)\]", shape)
    return max((math.prod(int(n) for n in each.split(",") if n) for each in sizes), default=0)


def work_of_fusions(hlo: str) -> dict[str, int]:
    """The most elements that any instruction of each fusion computes or consumes.

    An array that is only indexed into, or updated in place, is not work.
    """
    indexed = {"parameter", "reshape", "transpose", "tuple", "scatter", "dynamic-update-slice"}
    consuming = {"reduce", "reduce-window", "dot", "convolution", "topk"}
    elements: dict[str, int] = {}
    work: dict[str, int] = {}
    computation = ""
    for line in hlo.splitlines():
        if header := re.match(r"(?:ENTRY )?%(\S+) \(", line):
            computation = header[1]
            work[computation] = 0
        elif found := re.match(r" +(?:ROOT )?%(\S+) = (.*?) ([\w-]+)\((.*?)\)", line):
            name, shape, opcode, operands = found.groups()
            elements[name] = largest_array(shape)
            used = [elements.get(each, 0) for each in re.findall(r"%([^\s,]+)", operands)]
            if opcode == "fusion":
                work[name] = work[re.findall(r"calls=%([^\s,]+)", line)[0]]
            counted = used if opcode in consuming else used[-1:] if opcode == "scatter" else []
            own = 0 if opcode in indexed else elements[name]
            work[computation] = max(work[computation], own, *counted)
    return work


def blocks_of_fusions(commands: str) -> dict[str, int]:
    """The blocks of each fusion's widest launch."""
    blocks: dict[str, int] = {}
    for name, count in re.findall(r"kernel (\S+) \S+ blocks=(\d+)", commands):
        blocks[name] = max(blocks.get(name, 0), int(count))
    return blocks


def least_bytes(commands: str, passes: int) -> int:
    """Each parameter and result once, and the largest parameter once for each further pass."""
    arrays = re.findall(r"^@\d+ (parameter|result).*?, (\d+) bytes", commands, re.MULTILINE)
    largest = max((int(size) for kind, size in arrays if kind == "parameter"), default=0)
    return sum(int(size) for _, size in arrays) + (passes - 1) * largest


def simulate(hilo_run: Path, module: Path, device: Device, least: int) -> Traffic:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "report.json")
        flags = f"--platform={device.platform}-sim", f"--arch={device.arch}", f"--report={path}"
        run(hilo_run, module, *flags)
        report = json.loads(path.read_text())
    moved = report["bytes_read"] + report["bytes_written"]
    return Traffic(report["sector_efficiency"], report["bank_conflicts"], moved / least)


def measure(
    tools: Path, module: Path, device: Device, passes: int | None
) -> tuple[list[str], list[str]]:
    """Gives the table's cells and the goals that are missed. With no `passes`, nothing runs."""

    def stage(name: str) -> str:
        target = f"--platform={device.platform}", f"--arch={device.arch}"
        return run(tools / "hilo-opt", module, *target, f"--stage={name}")

    resources = device.resources(stage(device.assembly_stage), device.arch)
    commands = stage("commands")
    work = work_of_fusions(stage("hlo"))
    large = {
        name: blocks
        for name, blocks in blocks_of_fusions(commands).items()
        if work[name] >= ENOUGH_WORK * device.multiprocessors
    }
    thin = {name: blocks for name, blocks in large.items() if blocks < device.multiprocessors}
    filled = f"{len(large) - len(thin)} of {len(large)}" if large else "-"
    cells = [str(resources.registers), str(resources.local_bytes), filled]
    missed = [
        f"{name} has {blocks} blocks for {work[name]} elements" for name, blocks in thin.items()
    ]
    if resources.local_bytes:
        missed.append(f"a thread has {resources.local_bytes} bytes of local memory")
    if passes is None:
        return [*cells, "", "", ""], missed

    traffic = simulate(tools / "hilo-run", module, device, least_bytes(commands, passes))
    if traffic.sector_efficiency < LEAST_SECTOR_EFFICIENCY:
        missed.append(f"the sector efficiency is below {LEAST_SECTOR_EFFICIENCY}")
    if traffic.bank_conflicts:
        missed.append("banks conflict")
    if traffic.bytes_ratio > MOST_BYTES_RATIO:
        missed.append(f"it moves over {MOST_BYTES_RATIO} times the least bytes")
    cells += [
        f"{traffic.sector_efficiency:.3f}",
        str(traffic.bank_conflicts),
        f"{traffic.bytes_ratio:.2f}",
    ]
    return cells, missed


def passes_of_module(text: str) -> tuple[str, int]:
    name, count = text.split("=")
    return name, int(count)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--filter", metavar="REGEX", default="", help="searched in a module's name")
    parser.add_argument(
        "--bin", type=Path, default=Path("build/bin"), help="holds hilo-opt and hilo-run"
    )
    parser.add_argument("--arch", choices=[device.arch for device in DEVICES], help="only this one")
    parser.add_argument(
        "--passes",
        metavar="NAME=N",
        type=passes_of_module,
        action="append",
        default=[],
        help="the module's algorithm must read its largest parameter N times",
    )
    parser.add_argument("--check", action="store_true", help="exit 1 if a goal is missed")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    modules = sorted(arguments.folder.glob("*.hlo"))
    modules = [module for module in modules if re.search(arguments.filter, module.stem)]
    if not modules:
        sys.exit(f"error: no module is selected in {arguments.folder}")
    manifest = arguments.folder / "manifest.json"
    workloads = json.loads(manifest.read_text())["workloads"] if manifest.exists() else []
    classes = {workload["name"]: workload["class"] for workload in workloads}
    devices = [device for device in DEVICES if arguments.arch in (None, device.arch)]

    print("| Workload | Registers | Local | Filled | Sectors | Conflicts | Bytes |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    problems = []
    for module in modules:
        is_fusion = classes.get(module.stem, "fusion") == "fusion"
        passes = dict(arguments.passes).get(module.stem, 1) if is_fusion else None
        rows = []
        for device in devices:
            cells, missed = measure(arguments.bin, module, device, passes)
            rows.append(cells)
            problems += [f"{module.stem} on {device.arch}: {each}" for each in missed]
        joined = (" / ".join(filter(None, column)) for column in zip(*rows, strict=True))
        print(f"| {module.stem} | {' | '.join(joined)} |", flush=True)
    print(f"\nEach cell is {' / '.join(device.arch for device in devices)}.")
    for problem in problems:
        print(f"missed: {problem}")
    return int(arguments.check and bool(problems))


if __name__ == "__main__":
    sys.exit(main())
