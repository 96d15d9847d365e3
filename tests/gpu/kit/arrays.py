"""Arrays as Hilo's npz files hold them, where a type that numpy lacks is void."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
from machine import require


def load(path: Path) -> list[np.ndarray]:
    with np.load(path) as file:
        return [file[f"arr_{i}"] for i in range(len(file.files))]


def save(path: Path, arrays: list[np.ndarray]) -> None:
    np.savez(path, *[x if x.dtype.isbuiltin == 1 else x.view(f"V{x.itemsize}") for x in arrays])


def load_pairs(got: Path, wanted: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """The arrays of two files, which must agree in number, shape and type."""
    sides = load(got), load(wanted)
    forms = [[f"{x.dtype.name}{list(x.shape)}" for x in side] for side in sides]
    require(forms[0] == forms[1], f"the results are {forms[0]}, not {forms[1]}")
    return list(zip(*sides, strict=True))


def narrow_type(element: str) -> np.dtype:
    """The type for a name of HLO's that numpy lacks: bf16, f8e5m2 or s4."""
    kind, bits, variant = re.fullmatch(r"([a-z]+)(\d+)(.*)", element).groups()
    name = {"bf": "bfloat", "f": "float", "s": "int", "u": "uint"}[kind] + bits
    return np.dtype(getattr(ml_dtypes, f"{name}_{variant}" if variant else name))


def values(array: np.ndarray, element: str | None = None) -> np.ndarray:
    """As flat numbers. If `element` does not say, a void of two bytes is a bf16 and one a code."""
    flat = np.ascontiguousarray(array).reshape(-1)
    if flat.dtype.kind != "V":
        return flat
    if element is None and flat.itemsize == 1:
        return flat.view("u1")
    return flat.view(narrow_type(element or "bf16")).astype("f4")


@np.errstate(all="ignore")
def difference(
    got: np.ndarray, want: np.ndarray, rtol: float, atol: float, signed_zeros: bool = False
) -> str | None:
    """Of two results of values(): the first element that is out of bounds, in words."""
    same = got == want
    if want.dtype.kind in "fc":
        got, want = (x.astype(np.result_type(x, "f8")) for x in (got, want))
        same = np.ones(want.shape, bool)
        error, size = np.zeros(want.shape), np.zeros(want.shape)
        for part in (np.real, np.imag)[: 1 + np.iscomplexobj(want)]:
            a, b = part(got), part(want)
            are_numbers = np.isfinite(a) & np.isfinite(b)
            same &= are_numbers | (a == b) | (np.isnan(a) & np.isnan(b))
            if signed_zeros:
                same &= (b != 0) | (np.signbit(a) == np.signbit(b))
            np.hypot(error, a - b, out=error, where=are_numbers)
            np.hypot(size, b, out=size, where=are_numbers)
        same &= error <= atol + rtol * size
    if same.all():
        return None
    first = int(np.argmin(same))
    return (
        f"{np.sum(~same)} of {same.size} differ; element {first} is {got[first]}, not {want[first]}"
    )


def norm(array: np.ndarray) -> float:
    return float(np.linalg.norm(array.astype(np.result_type(array, "f8"))))


def require_close_elements(got: Path, wanted: Path, tolerance: float) -> None:
    """An element may be off by `tolerance` times the sum of its size and the array's RMS."""
    for i, pair in enumerate(load_pairs(got, wanted)):
        ours, theirs = map(values, pair)
        typical = norm(theirs) / max(theirs.size, 1) ** 0.5
        require(np.isfinite(typical), f"result {i} of the reference is not finite")
        complaint = difference(ours, theirs, tolerance, tolerance * typical)
        require(complaint is None, f"result {i}: {complaint}")


def require_close_norms(got: Path, wanted: Path, tolerance: float) -> None:
    """The norm of an array's error may be `tolerance` times the array's own."""
    for i, pair in enumerate(load_pairs(got, wanted)):
        ours, theirs = map(values, pair)
        error, size = norm(ours.astype(np.result_type(ours, "f8")) - theirs), norm(theirs)
        is_close = np.isfinite(size) and error <= tolerance * size
        require(is_close, f"result {i} is off by {error:.3g}, and its norm is {size:.3g}")


def draw(description: str, rng: np.random.Generator) -> np.ndarray:
    """An array for 'f32[8,4] normal(0,1)', or with uniform(low,high) or randint(low,high)."""
    pattern = r"([a-z]+)(\d+)\[([\d,]*)\] (\w+)\((.*),(.*)\)"
    kind, bits, sizes, law, first, second = re.fullmatch(pattern, description).groups()
    shape = [int(size) for size in sizes.split(",") if size]
    if law == "randint":
        numbers = rng.integers(int(first), int(second), shape)
    else:
        numbers = getattr(rng, law)(float(first), float(second), shape)
    if kind == "bf":
        return np.asarray(np.asarray(numbers, "f4").view("u4") >> 16, "u2").view("V2")
    return np.asarray(numbers, f"{kind.replace('s', 'i')}{int(bits) // 8}")
