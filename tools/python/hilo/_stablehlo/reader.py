"""Reads StableHLO from the bytes of a file."""

from typing import Any

from jax.extend import mlir as serialization
from jax.interpreters import mlir
from jaxlib.mlir import ir

from hilo._stablehlo.hlo_text import TranslationError
from hilo._stablehlo.locations import place_of


def read(code: bytes | str, file_name: str) -> Any:
    """The module in a text, or in bytecode of any version that jaxlib knows."""
    with mlir.make_ir_context():
        try:
            if isinstance(code, bytes) and code.startswith(b"ML\xefR"):
                return serialization.deserialize_portable_artifact(code)
            return ir.Module.parse(code)
        except ir.MLIRError as error:
            first = error.error_diagnostics[0]
            location = ir.Location.from_attr(first.location.attr)  # This has its concrete class.
            raise TranslationError(first.message, place_of(location, file_name)) from None
        except RuntimeError as error:
            raise TranslationError(str(error)) from None
