"""All of the kit that runs on JAX. Each line of standard input names a function here, its arguments
and the file for its answer.
"""

import importlib
import json
import runpy
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import arrays
import jax
import numpy as np
import programs
from jax.extend.backend import get_compile_options

ENOUGH_SECONDS = 2  # A slow program is not repeated for longer, once it has run three times.

Timing = dict[str, Any]  # With the keys of hilo-run's report.


def describe(backend: str) -> str:
    return f"jax {jax.__version__} on {jax.devices(backend)[0].device_kind}"


def save(outputs: str, results: Any) -> None:
    arrays.save(Path(outputs), [np.asarray(leaf) for leaf in jax.tree.leaves(results)])


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    results = jax.block_until_ready(function(*arguments))
    return results, time.perf_counter() - start


def measure(compile_it: Callable[[], Any], arguments: Any, repeats: int, outputs: str) -> Timing:
    jax.block_until_ready(arguments)
    compiled, compile_seconds = timed(compile_it)
    run_seconds = []
    for _ in range(repeats):
        results = None  # The next run may then use their memory.
        results, seconds = timed(compiled, *arguments)
        run_seconds.append(seconds)
        if len(run_seconds) >= 3 and sum(run_seconds) > ENOUGH_SECONDS:
            break
    if outputs:
        save(outputs, results)
    return {"compile_seconds": compile_seconds, "run_seconds": run_seconds}


def run_module(module: str, inputs: str, backend: str, repeats: int, outputs: str = "") -> Timing:
    """jaxlib compiles only StableHLO, and converts HLO to it only by its private API."""
    from jaxlib import _hlo, _jax

    device = jax.devices(backend)[0]
    proto = _hlo.hlo_module_from_text(Path(module).read_text()).as_serialized_hlo_module_proto()
    code = _jax.mlir.hlo_to_stablehlo(proto)
    options = get_compile_options(num_replicas=1, num_partitions=1)  # They name JAX's libdevice.
    stored = arrays.load(Path(inputs))
    typed = [x.view(jax.numpy.bfloat16) if x.dtype == "V2" else x for x in stored]
    with jax.enable_x64(True):
        return measure(
            lambda: device.client.compile_and_load(code, [device], options).execute,
            [jax.device_put(typed, device)],
            repeats,
            outputs,
        )


@cache
def programs_in(file: str) -> dict[str, Any]:
    return runpy.run_path(file)["PROGRAMS"]


def list_programs(file: str) -> list[tuple[str, str, float]]:
    return [(name, kind, tolerance) for name, (kind, _, tolerance) in programs_in(file).items()]


def run_program(file: str, name: str, backend: str, repeats: int, outputs: str = "") -> Timing:
    device = jax.devices(backend)[0]
    _, make, _ = programs_in(file)[name]
    with jax.enable_x64(name.endswith("_f64")), jax.default_device(device):
        function, arguments = make(np.random.default_rng(0))
        arguments = jax.device_put(arguments, device)
        return measure(jax.jit(function).lower(*arguments).compile, arguments, repeats, outputs)


def attention_arguments(kind: str, length: int) -> list[np.ndarray]:
    """Queries, keys and values, each of the shape (batch, length, heads, features)."""
    rng = np.random.default_rng(0)
    lengths = (1, 4 * length, 4 * length) if kind == "decoding" else (length,) * 3
    return [rng.standard_normal((4, each, 8, 128), "f4") for each in lengths]


def run_attention(kind: str, length: int, backend: str, repeats: int, outputs: str = "") -> Timing:
    def attend(*arguments: jax.Array) -> Any:
        if kind != "gradient":
            return jax.nn.dot_product_attention(*arguments)
        result, pull_back = jax.vjp(jax.nn.dot_product_attention, *arguments)
        return pull_back(result)

    narrow = [x.astype(jax.numpy.bfloat16) for x in attention_arguments(kind, length)]
    arguments = jax.device_put(narrow, jax.devices(backend)[0])
    return measure(jax.jit(attend).lower(*arguments).compile, arguments, repeats, outputs)


def run_torch_attention(kind: str, length: int, repeats: int) -> Timing:
    """PyTorch calls both vendors' GPUs "cuda", and wants the heads before the length."""
    torch = importlib.import_module("torch")
    arguments = [
        torch.from_numpy(x).to("cuda", torch.bfloat16).transpose(1, 2)
        for x in attention_arguments(kind, length)
    ]
    for x in arguments:
        x.requires_grad_(kind == "gradient")

    def attend() -> None:
        result = torch.nn.functional.scaled_dot_product_attention(*arguments)
        if kind == "gradient":
            torch.autograd.grad(result, arguments, result.detach())
        torch.cuda.synchronize()

    return measure(lambda: attend, [], repeats, outputs="")


def train(backend: str, repeats: int, outputs: str = "", donate: bool = False) -> Timing:
    """Each step takes the results of the one before. Saves the losses, and then the last state."""
    rng = np.random.default_rng(0)
    step, arguments = programs.transformer_step(rng, length=32, width=64, depth=1)
    state, tokens = jax.device_put(arguments, jax.devices(backend)[0])
    lowered = jax.jit(step, donate_argnums=(0,) if donate else ()).lower(state, tokens)
    compiled, compile_seconds = timed(lowered.compile)
    losses, run_seconds = [], []
    for _ in range(repeats):
        (state, loss), seconds = timed(compiled, state, tokens)
        losses.append(float(loss))
        run_seconds.append(seconds)
    if outputs:
        save(outputs, (np.array(losses), state))
    return {"compile_seconds": compile_seconds, "run_seconds": run_seconds}


def main() -> None:
    served = describe, run_module, list_programs, run_program, train
    functions = {f.__name__: f for f in (*served, run_attention, run_torch_attention)}
    for line in sys.stdin:
        function, arguments, answer = json.loads(line)
        draft = Path(answer).with_suffix(".draft")
        draft.write_text(json.dumps(functions[function](**arguments)))
        draft.replace(answer)


if __name__ == "__main__":
    main()
