"""All of Hilo's use of JAX's private API."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import jax

from hilo import _callbacks, _flags, _native

NAME = "hilo"
OLDEST_VERSION = (0, 10, 2)
TESTED_VERSIONS = "0.10.2 and 0.12.2"

_lowers_for_tools = ContextVar("lowers_for_tools", default=False)


@contextmanager
def _private_api() -> Iterator[None]:
    """Turns a JAX that is too old, or that has moved what we use, into one clear error."""
    problem = f"Hilo does not work with jax {jax.__version__}; it is tested with {TESTED_VERSIONS}"
    if jax.__version_info__ < OLDEST_VERSION:
        raise RuntimeError(problem)
    try:
        yield
    except (ImportError, AttributeError) as error:
        raise RuntimeError(f"{problem} ({error})") from error


def stablehlo_to_hlo(code: bytes) -> bytes:
    """The HloModuleProto of a StableHLO module, which is text or bytecode."""
    with _private_api():
        computation = import_module("jaxlib._jax").mlir.mlir_module_to_xla_computation(code)
        return bytes(computation.as_serialized_hlo_module_proto())


def _emit_callback(
    ctx: Any,
    function: Callable[..., Any],
    token: Any,
    operands: Any,
    operand_avals: Any,
    result_avals: Any,
    *,
    has_side_effect: bool,
    **_: Any,
) -> tuple[Any, Any, None]:
    """What JAX's emit_python_callback does for the platforms that it knows."""
    from jax._src.interpreters import mlir

    if _lowers_for_tools.get():
        if result_avals:
            raise NotImplementedError("Hilo's tools cannot call back into Python for a result")
        return [], token, None
    callback = _callbacks.Callback(function, operand_avals, result_avals)
    ctx.module_context.add_keepalive(callback)
    tokens = [] if token is None else [token]
    types = [mlir.aval_to_ir_type(ctx.module_context, aval) for aval in result_avals]
    call = mlir.custom_call(
        _callbacks.TARGET,
        result_types=types + [token.type for token in tokens],
        operands=[*operands, *tokens],
        backend_config=str(callback.number),
        has_side_effect=has_side_effect,
    )
    return list(call.results)[: len(types)], call.results[len(types)] if tokens else None, None


def _teach_callbacks() -> None:
    callback: Any = import_module("jax._src.callback")
    emit_for_others = callback.emit_python_callback

    def emit(ctx: Any, callback: Any, *args: Any, **kwargs: Any) -> Any:
        is_ours = tuple(ctx.module_context.platforms) == (NAME,)
        return (_emit_callback if is_ours else emit_for_others)(ctx, callback, *args, **kwargs)

    callback.emit_python_callback = emit


@cache
def _teach_lowering() -> None:
    """Tells JAX how to lower a program for the platform that HILO_FLAGS names."""
    from jax._src import checkify, debugging, source_info_util, xla_bridge
    from jax._src.interpreters import mlir
    from jax._src.lax import linalg
    from jax._src.tpu.linalg import eigh as _  # noqa: F401 (It registers the rule for TPUs.)

    source_info_util.register_exclusion(str(Path(__file__).parent))  # From call stacks.
    xla_bridge._nonexperimental_plugins.add(NAME)
    if NAME not in mlir._platforms_with_donation:
        mlir._platforms_with_donation.append(NAME)
    rules = mlir._platform_specific_lowerings
    if _flags.platform() == "cpu":  # It has the same calls to LAPACK as XLA's.
        primitives = [value for name, value in vars(linalg).items() if name.endswith("_p")]
        rules[NAME] = {p: rules["cpu"][p] for p in primitives if p in rules["cpu"]}
    else:  # JAX has plain HLO for most of linear algebra, but for eigh only under this name.
        rules[NAME] = {linalg.eigh_p: rules["tpu"][linalg.eigh_p]}
    _teach_callbacks()
    for primitive in (debugging.debug_callback_p, debugging.debug_print_p, checkify.check_p):
        rules[NAME][primitive] = rules["cpu"][primitive]


def register_plugin() -> None:
    from jax._src import xla_bridge

    with _private_api():
        _teach_lowering()
        options = {
            "stablehlo_converter": _native.lend(stablehlo_to_hlo),
            "callback_dispatcher": _native.lend(_callbacks.dispatch),
        }
        xla_bridge.register_plugin(NAME, library_path=str(_native.library_path()), options=options)


def lower(traced: jax.stages.Traced) -> tuple[str, list[Any]]:
    """The HLO text for Hilo, and the constants that JAX has made its first parameters."""
    with _private_api():
        _teach_lowering()
        previous = _lowers_for_tools.set(True)
        try:
            lowered = traced.lower(lowering_platforms=(NAME,))
        finally:
            _lowers_for_tools.reset(previous)
        return lowered.as_text("hlo", debug_info=True), list(lowered._lowering.const_args)
