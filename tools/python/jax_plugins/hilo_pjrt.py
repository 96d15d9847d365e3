"""JAX imports this module, and calls `initialize`, when it first needs a back end."""

from typing import NoReturn

import jax


def initialize() -> None:
    """Registers Hilo if JAX_PLATFORMS names it. Otherwise nothing of Hilo is even imported."""
    platforms = (jax.config.values["jax_platforms"] or "").split(",")
    if "hilo" not in platforms:
        return
    # JAX puts a callback's arguments on its own cpu back end. As the last, that is not the default.
    if "cpu" not in platforms:
        jax.config.update("jax_platforms", ",".join([*platforms, "cpu"]))  # type: ignore[no-untyped-call]
    try:
        from hilo import _jax

        _jax.register_plugin()
    except Exception as error:  # JAX would only log it, and then say that it knows no "hilo".
        from jax.extend.backend import register_backend_factory

        def fail(reason: Exception = error) -> NoReturn:
            raise reason

        register_backend_factory("hilo", fail, fail_quietly=False)
