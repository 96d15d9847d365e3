"""MLIR's locations as HLO's metadata and its tables of stack frames.

JAX gives an operation its name, around the call stack that made it:

    "jit(f)/log"(callsite("f"("model.py":12:4) at "<module>"("model.py":30:0)))

In a text that was printed without those, an operation's location is its line in that text.
"""

from typing import Any, TypeVar

from jaxlib.mlir import ir

from hilo._stablehlo.hlo_text import Origin, identifier, quoted

_PARSED_TEXT = "-"  # MLIR's name for a file that it was given as a string.
_Row = TypeVar("_Row")


def _id_in(table: dict[_Row, int], row: _Row) -> int:
    return table.setdefault(row, len(table) + 1)


def _op_name(location: Any) -> str:
    if isinstance(location, ir.NameLoc):  # A name that ends in a colon is the operation's type.
        name = str(location.name_str)
        return _op_name(location.child_loc) if name.endswith(":") else name
    if isinstance(location, ir.CallSiteLoc):
        return _op_name(location.callee)
    if isinstance(location, ir.FusedLoc):
        return ";".join(filter(None, map(_op_name, location.locations)))
    return ""


def place_of(location: Any, file_name: str) -> str:
    """Such as "model.py:12", for a message. It is empty if the location has no line."""
    if isinstance(location, ir.FileLineColLoc):
        file = file_name if location.filename == _PARSED_TEXT else location.filename
        return f"{file}:{location.start_line}"
    if isinstance(location, ir.NameLoc):
        return place_of(location.child_loc, file_name)
    return place_of(location.callee, file_name) if isinstance(location, ir.CallSiteLoc) else ""


class Locations:
    def __init__(self, file_name: str) -> None:
        self._file_name = file_name
        # The four tables. Each gives the id of a row, and ids count from 1.
        self._files: dict[str, int] = {}
        self._functions: dict[str, int] = {}
        self._lines: dict[str, int] = {}
        self._frames: dict[tuple[int, int], int] = {}  # A line, and the frame of its caller.
        # Operations share most of their call stacks, so each part of one is walked once.
        self._known_origins: dict[Any, Origin] = {}
        self._known_frames: dict[tuple[Any, int], int] = {}

    def origin(self, location: Any) -> Origin:
        key = location.attr
        if (origin := self._known_origins.get(key)) is None:
            op_name, frame = _op_name(location), self._frame(location, caller=0)
            fields = [f"op_name={quoted(op_name)}"] if op_name else []
            fields += [f"stack_frame_id={frame}"] if frame else []
            metadata = f", metadata={{{' '.join(fields)}}}" if fields else ""
            origin = Origin(identifier(op_name.rpartition("/")[2]), metadata)
            self._known_origins[key] = origin
        return origin

    def tables(self) -> str:
        if not self._frames:
            return ""
        # The text spells a parent's id one higher than it is.
        frames = [f"{{file_location_id={x} parent_frame_id={up + 1}}}" for x, up in self._frames]
        tables = {
            "FileNames": map(quoted, self._files),
            "FunctionNames": map(quoted, self._functions),
            "FileLocations": self._lines,
            "StackFrames": frames,
        }
        return "\n".join(
            title + "\n" + "".join(f"{i} {row}\n" for i, row in enumerate(rows, 1))
            for title, rows in tables.items()
        )

    def _frame(self, location: Any, caller: int, function: str = "") -> int:
        """The innermost frame of `location`, on top of `caller`. With no frame, it is `caller`."""
        if isinstance(location, ir.NameLoc):
            return self._frame(location.child_loc, caller, location.name_str)
        if isinstance(location, ir.FileLineColLoc):
            return _id_in(self._frames, (self._line(location, function), caller))
        if isinstance(location, ir.FusedLoc):
            frames = (self._frame(part, caller) for part in location.locations)
            return next((frame for frame in frames if frame != caller), caller)
        if not isinstance(location, ir.CallSiteLoc):
            return caller
        key = (location.attr, caller)
        if key not in self._known_frames:
            outer = self._frame(location.caller, caller)
            self._known_frames[key] = self._frame(location.callee, outer)
        return self._known_frames[key]

    def _line(self, location: Any, function: str) -> int:
        file = self._file_name if location.filename == _PARSED_TEXT else location.filename
        return _id_in(
            self._lines,
            f"{{file_name_id={_id_in(self._files, file)} "
            f"function_name_id={_id_in(self._functions, function)} "
            f"line={location.start_line} end_line={location.end_line} "
            f"column={location.start_col} end_column={location.end_col}}}",
        )
