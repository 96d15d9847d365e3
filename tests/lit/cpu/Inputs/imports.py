"""Fails if kernels call a helper of the compiler's runtime that they do not define."""

import re
import subprocess

TYPES = ["pred", "s8", "u32", "s64", "u64", "f8e4m3fn", "f8e5m2", "bf16", "f16", "f32", "f64"]


def every_conversion() -> str:
    lines = [f"x_{name} = {name}[3] parameter({i})" for i, name in enumerate(TYPES)]
    lines += [f"{a}_to_{b} = {b}[3] convert(x_{a})" for a in TYPES for b in TYPES if a != b]
    for name in ["bf16", "f16"]:
        lines.append(f"fma_{name} = {name}[3] fma(x_{name}, x_{name}, x_{name})")
        lines.append(f"power_{name} = {name}[3] power(x_{name}, x_{name})")
    lines += [f"high_{name} = {name}[3] mulhi(x_{name}, x_{name})" for name in ["s64", "u64"]]
    results = ", ".join(line.split()[0] for line in lines[len(TYPES) :])
    return "\n".join([*lines, f"ROOT all = tuple({results})"])


def check_imports(arch: str) -> None:
    command = ["hilo-opt", "-", f"--arch={arch}", "--stage=asm"]
    assembly = subprocess.check_output(command, input=every_conversion(), text=True)
    called = set(re.findall(r"\b(?:callq?|jmp|bl|b)\s+\*?(__\w+)", assembly))
    called |= set(re.findall(r"\b(__\w+)@(?:PLT|GOTPCREL)", assembly))
    defined = set(re.findall(r"^(__\w+):", assembly, re.MULTILINE))
    assert called <= defined, (arch, called - defined)
    assert arch != "x86-64" or "__extendhfsf2" in called, "the pattern finds no call"


for level in ["x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "neoverse-v2"]:
    check_imports(level)
