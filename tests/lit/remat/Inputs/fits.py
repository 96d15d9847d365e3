"""Runs a training step of many layers under a memory limit, and compares it with a plain run.

Usage: fits.py FOLDER KIND LAYERS [FLAG...], where the flags are hilo-run's. The limit leaves half
of the usual temporary memory. KIND is one of:

  plain    returns new weights
  donated  updates the weights in place, so that nothing can be computed again from the old ones
  loop     is the body of a loop
"""

import json
import subprocess
import sys
from pathlib import Path

BATCH, WIDTH, HIDDEN = 512, 8, 64
X, H = f"f32[{BATCH},{WIDTH}]", f"f32[{BATCH},{HIDDEN}]"
UP, DOWN = f"f32[{WIDTH},{HIDDEN}]", f"f32[{HIDDEN},{WIDTH}]"


def dot(a: str, b: str, over_a: int, over_b: int) -> str:
    return f"dot({a}, {b}), lhs_contracting_dims={{{over_a}}}, rhs_contracting_dims={{{over_b}}}"


def step(layers: int) -> list[str]:
    """From x0, up{i} and down{i} to the gradient g0, new_up{i} and new_down{i}."""
    lines = []
    for i in range(layers):
        lines += [
            f"z{i} = {H} {dot(f'x{i}', f'up{i}', 1, 0)}",
            f"h{i} = {H} tanh(z{i})",
            f"y{i} = {X} {dot(f'h{i}', f'down{i}', 1, 0)}",
            f"x{i + 1} = {X} sine(y{i})",
        ]
    lines.append(f"g{layers} = {X} negate(x{layers})")
    for i in reversed(range(layers)):
        lines += [
            f"gh{i} = {H} {dot(f'g{i + 1}', f'down{i}', 1, 1)}",
            f"gz{i} = {H} multiply(gh{i}, h{i})",
            f"gx{i} = {X} {dot(f'gz{i}', f'up{i}', 1, 1)}",
            f"g{i} = {X} tanh(gx{i})",
            f"gdown{i} = {DOWN} {dot(f'h{i}', f'g{i + 1}', 0, 0)}",
            f"new_down{i} = {DOWN} subtract(down{i}, gdown{i})",
            f"gup{i} = {UP} {dot(f'x{i}', f'gz{i}', 0, 0)}",
            f"new_up{i} = {UP} subtract(up{i}, gup{i})",
        ]
    return lines


def module(kind: str, layers: int) -> str:
    names = ["x0"] + [f"{name}{i}" for i in range(layers) for name in ("up", "down")]
    shapes = [X] + [UP, DOWN] * layers
    arrays = list(enumerate(zip(names, shapes, strict=True)))
    results = ", ".join(["g0"] + [f"new_{name}" for name in names[1:]])
    parameters = [f"{name} = {shape} parameter({i})" for i, (name, shape) in arrays]
    lines = ["HloModule step"]
    if kind == "donated":
        lines[0] += (
            f", input_output_alias={{{', '.join(f'{{{i}}}: ({i}, {{}})' for i, _ in arrays)}}}"
        )
    if kind != "loop":
        root = f"ROOT results = ({', '.join(shapes)}) tuple({results})"
        return "\n".join([*lines, "ENTRY main {", *parameters, *step(layers), root, "}"])
    state = f"({', '.join(shapes)}, s32[])"
    trip = [
        f"state = {state} parameter(0)",
        f"i = s32[] get-tuple-element(state), index={len(names)}",
    ]
    lines += [
        "more {",
        *trip,
        "ROOT less = pred[] compare(i, s32[] constant(9)), direction=LT",
        "}",
    ]
    lines += ["body {", *trip]
    lines += [f"{n} = {shape} get-tuple-element(state), index={i}" for i, (n, shape) in arrays]
    lines += [
        *step(layers),
        f"ROOT new = {state} tuple({results}, s32[] add(i, s32[] constant(1)))",
    ]
    lines += ["}", "ENTRY main {", *parameters]
    lines += [f"start = {state} tuple({', '.join(names)}, s32[] constant(0))"]
    return "\n".join([*lines, f"ROOT end = {state} while(start), condition=more, body=body", "}"])


def main() -> None:
    folder, kind, layers, *flags = sys.argv[1:]
    Path(folder).mkdir(exist_ok=True)
    source = Path(folder, "step.hlo")
    source.write_text(module(kind, int(layers)))

    def run(name: str, *more: str) -> bytes:
        outputs = Path(folder, f"{name}.npz")
        command = ["hilo-run", str(source), f"--outputs={outputs}", *flags, *more]
        subprocess.run(command, check=True)
        return outputs.read_bytes()

    command = ["hilo-debug", "memory", str(source), "--report=-", *flags]
    usual = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    limit = usual["total_bytes"] - usual["temp_bytes"] // 2
    assert run("limited", f"--memory_limit={limit}") == run("usual"), "the results differ"
    Path(folder, "limit").write_text(f"--memory_limit={limit}")


if __name__ == "__main__":
    main()
