"""Starts Hilo's tools, and on the way converts any StableHLO that they are to read into HLO."""

import codecs
import ctypes
import gzip
import os
import re
import struct
import sys
import zlib
from pathlib import Path

from hilo import _native

_BYTECODE = b"ML\xefR"
_GZIP = b"\x1f\x8b"
# Comments and aliases of attributes or types may come before the module.
_TEXT = re.compile(rb"(?:\s*(?://|#|!).*\n)*\s*(?:module|func\.func|\"builtin\.module\")[\s({]")
# Tells a user's program from the MLIR of Hilo's own kernels.
_KERNEL_DIALECT = re.compile(rb"\b(?:llvm|gpu|memref)\.")
_HEAD_BYTES = 1 << 16
# What follows one of these is not read, whatever it holds.
_OUTPUT_FLAGS = ("-o", "--outputs", "--outfeed", "--report", "--profile", "--html", "--reproducer")


def _is_flatbuffer(head: bytes) -> bool:
    """Such a file starts with a small offset, as neither text nor an HLO proto does."""
    return head[2:4] == b"\0\0" and head[0] % 4 == 0


def _without_byte_order_mark(data: bytes) -> bytes:
    """PowerShell and some editors save text with one."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def _stablehlo_in(data: bytes) -> bytes | None:
    if data.startswith(_GZIP):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error):
            return None  # The tool says what is wrong with it.
    if data.startswith(_BYTECODE):
        return data
    if _TEXT.match(text := _without_byte_order_mark(data)):
        return text if b"stablehlo." in text or not _KERNEL_DIALECT.search(text) else None
    # A serialized jax.export.Exported has the bytecode after its size. JAX's own reader would need
    # the program's pytree classes.
    if _is_flatbuffer(data) and (start := data.find(_BYTECODE)) >= 4:
        (size,) = struct.unpack_from("<I", data, start - 4)
        return data[start : start + size]
    return None


def _may_hold_stablehlo(path: str) -> bool:
    """Looks at the start alone, since HLO files can be huge."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(_GZIP):
        try:
            head = zlib.decompressobj(wbits=31).decompress(head, _HEAD_BYTES)
        except zlib.error:
            return False
    starts = (_BYTECODE, b"#", b"!", b"//", b"module", b"func.func", b'"builtin.module"')
    return _without_byte_order_mark(head).lstrip().startswith(starts) or _is_flatbuffer(head)


def _to_hlo(code: bytes, name: str) -> bytes:
    from hilo import _jax  # It imports JAX, which takes longer than most runs of a tool.

    try:
        return _jax.stablehlo_to_hlo(code, name)
    except Exception as error:
        sys.exit(f"{name}: error: cannot convert StableHLO to HLO: {error}")


def _file_in_memory(data: bytes) -> int:
    """The descriptor of a file that the tool inherits. It needs no temporary folder."""
    libc = ctypes.CDLL(None, use_errno=True)  # Conda's Python has no os.memfd_create.
    if (descriptor := libc.memfd_create(b"hilo", 0)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with open(descriptor, "wb", closefd=False) as file:
        file.write(data)
        file.seek(0)
    return int(descriptor)


def _read_standard_input() -> bytes:
    """Leaves it to be read again. A file stays the same file, so that no output overwrites it."""
    with open(0, "rb", buffering=0, closefd=False) as file:
        start = file.tell() if file.seekable() else None
        data = file.readall()
        if start is None:
            os.dup2(_file_in_memory(data), 0)
        else:
            file.seek(start)
    return data


def _converted_inputs(arguments: list[str]) -> list[str]:
    """For each file of StableHLO, the flag that tells the tool where to find its HLO."""
    previous = ["", *arguments]
    inputs = [x for x, flag in zip(arguments, previous, strict=False) if flag not in _OUTPUT_FLAGS]
    flags = []
    for argument in dict.fromkeys(inputs):
        if argument == "-":
            code = _stablehlo_in(_read_standard_input())
        elif _may_hold_stablehlo(argument):
            code = _stablehlo_in(Path(argument).read_bytes())
        else:
            continue
        if code:
            text = _to_hlo(code, "<stdin>" if argument == "-" else argument)
            flags.append(f"--converted={_file_in_memory(text)}:{argument}")
    return flags


def main() -> None:
    tool, *arguments = sys.argv
    program = str(_native.tool_path(Path(tool).name))
    try:
        flags = _converted_inputs(arguments)
        _native.check_libraries()  # After jaxlib, which may need a newer C++ library than Hilo.
        _native.export_package_path()
        os.execv(program, [program, *flags, *arguments])
    except KeyboardInterrupt:
        sys.exit("error: interrupted")
    except ImportError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: cannot pass the input on to {Path(tool).name}: {error}")
