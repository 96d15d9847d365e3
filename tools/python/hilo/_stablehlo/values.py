"""MLIR's types as HLO's shapes, and its constants as HLO's literals."""

import base64
import math
import re
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from jaxlib.mlir import ir

from hilo._stablehlo.hlo_text import Shape, TranslationError, array_shape, tuple_shape

_ELEMENT_TYPES = {
    **{f"{sign}i{bits}": f"s{bits}" for sign in ("", "s") for bits in (2, 4, 8, 16, 32, 64)},
    **{f"ui{bits}": f"u{bits}" for bits in (1, 2, 4, 8, 16, 32, 64)},
    "i1": "pred",
    "complex<f32>": "c64",
    "complex<f64>": "c128",
}
_FLOAT_TYPE = re.compile(r"b?f\d+(E\w+)?")
_NUMPY_FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32}
_NUMPY_FLOATS |= {"f64": np.float64, "c64": np.float32, "c128": np.float64}


class _Bound(int):
    """The most that a dynamic dimension may be."""

    def __str__(self) -> str:
        return f"<={int(self)}"


def _sizes_of(type_: Any) -> list[int]:
    """Those of tensor<?x4xf32, #stablehlo.bounds<8, ?>> are <=8 and 4."""
    if type_.has_static_shape:
        return list(type_.shape)
    if bounds := re.search(r"bounds ?(?:<|= \[)([\d?, ]*)", str(type_)):
        pairs = list(zip(type_.shape, bounds[1].split(", "), strict=True))
        if all(size >= 0 or bound != "?" for size, bound in pairs):
            return [size if size >= 0 else _Bound(bound) for size, bound in pairs]
    raise TranslationError(f"{type_} is a dynamic shape; lower the program for fixed sizes")


def shape_of(type_: Any) -> Shape:
    if isinstance(type_, ir.TupleType):
        return tuple_shape(shape_of(type_.get_type(i)) for i in range(type_.num_types))
    if not isinstance(type_, ir.ShapedType):
        if str(type_) in ("!stablehlo.token", "!mhlo.token"):
            return Shape("token[]")
        raise TranslationError(f"Hilo has no type {type_}")
    name = str(type_.element_type)
    if name not in _ELEMENT_TYPES and not _FLOAT_TYPE.fullmatch(name):
        raise TranslationError(f"Hilo has no element type {name}")
    return array_shape(_ELEMENT_TYPES.get(name, name.lower()), _sizes_of(type_))


class Literal(NamedTuple):
    text: str
    is_splat: bool = False  # The text holds one element, which stands for all.


def _encoded(data: Any, is_splat: bool) -> Literal:
    """Hilo reads the elements' bytes in base64, which is exact, and quick for a model's weights."""
    return Literal(f'"{base64.b64encode(data).decode()}"', is_splat)


def _numpy_type(element_type: str) -> Any:
    """That which stores an element, or one part of a complex element."""
    if element_type in _NUMPY_FLOATS:
        return np.dtype(_NUMPY_FLOATS[element_type])
    if element_type.startswith("f"):  # f8e4m3fn is float8_e4m3fn.
        return np.dtype(getattr(ml_dtypes, f"float{element_type[1]}_{element_type[2:]}"))
    bits = 8 if element_type == "pred" else max(int(element_type[1:]), 8)
    return np.dtype(f"u{bits // 8}")


def _printed_number(word: str, dtype: np.dtype[Any]) -> bytes:
    """MLIR prints a float in decimal if that is exact, and otherwise its bits in hexadecimal."""
    if dtype.kind != "u" and not word.startswith("0x"):
        return np.array(float(word), dtype).tobytes()
    number = word == "true" if word.isalpha() else int(word, 0)
    return (number % (1 << 8 * dtype.itemsize)).to_bytes(dtype.itemsize, "little")


def _printed_literal(constant: Any, shape: Shape) -> Literal:
    """Reads `dense<[1.5, 2.0]>`, `dense<"0x0000C03F...">` or `dense_resource<name>`."""
    # In its place, the operation would be printed only after a walk of its whole function.
    alone = constant.clone(ip=False)
    text = alone.operation.get_asm(assume_verified=True)
    alone.operation.erase()
    line, _, resources = text.partition("\n")
    if "dense_resource<" in line:
        # A resource starts with four bytes of alignment. One that is not there was elided.
        resource = re.search(r': "0x\w{8}(\w*)"', resources)
        return _encoded(bytes.fromhex(resource[1]), False) if resource else Literal("{...}")
    if (start := line.rfind("dense<")) < 0:
        raise TranslationError("Hilo reads only dense constants")
    elements = line[start + len("dense<") : line.index(">", start)]
    if elements.startswith('"0x'):
        return _encoded(bytes.fromhex(elements[3:-1]), False)
    dtype = _numpy_type(shape.element_type)
    data = b"".join(_printed_number(word, dtype) for word in re.findall(r"[\w.+-]+", elements))
    return _encoded(data, not elements.startswith("["))


def literal_of(constant: Any, shape: Shape) -> Literal:
    if math.prod(shape.sizes) == 0:
        return _encoded(b"", False)
    # MLIR's bindings lend the memory of NumPy's own real types, and can only print the others.
    try:
        value = constant.attributes["value"]
        array = np.asarray(memoryview(value))
    except (TypeError, BufferError):
        return _printed_literal(constant, shape)
    return _encoded(array.flat[0].tobytes() if value.is_splat else array, value.is_splat)
