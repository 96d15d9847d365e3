#!/usr/bin/env python3
"""Packs the hardware kit: a folder with Hilo's wheel and kit.pyz, the script that tests it.

    tests/gpu/pack.py dist/hilo-*.whl /tmp/kit      here
    python3 kit/kit.pyz checks                      on the machine with the GPU

See docs/hardware-kit.md.
"""

import argparse
import json
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
MOST_BYTES = 60_000_000

Files = Iterator[tuple[Path, str]]  # Each with its name in the archive.


def own_files() -> Files:
    for path in sorted([*HERE.glob("kit/*.py"), *HERE.glob("kit/modules/*.hlo")]):
        yield path, str(path.relative_to(HERE / "kit"))
    yield HERE / "../../docs/examples/train_step.hlo", "modules/train_step.hlo"


def suite_files(folder: Path, kind: str, keys: set[str], suffixes: tuple[str, ...]) -> Files:
    """The manifest, whose entries under `kind` must have `keys`, and each entry's files."""
    manifest, target = folder / "manifest.json", f"suites/{kind}/{folder.resolve().name}"
    try:
        entries = json.loads(manifest.read_text())[kind]
    except (ValueError, KeyError, TypeError):
        raise ValueError(f'{manifest} is no JSON object with a list of "{kind}"') from None
    yield manifest, f"{target}/{manifest.name}"
    for entry in entries:
        if missing := sorted(keys - set(entry)):
            raise ValueError(f"an entry of {manifest} lacks {', '.join(missing)}")
        for suffix in suffixes:
            name = entry["name"] + suffix
            yield folder / name, f"{target}/{name}"


def all_files(options: argparse.Namespace) -> Files:
    yield from own_files()
    for folder in options.cases:
        yield from suite_files(
            folder, "cases", {"name", "results"}, (".hlo", ".in.npz", ".out.npz")
        )
    for folder in options.workloads:
        yield from suite_files(
            folder, "workloads", {"name", "class", "tolerance", "inputs"}, (".hlo",)
        )
    for path in options.programs:
        yield path, f"suites/programs/{path.stem}.py"


def pack(options: argparse.Namespace, kit: Path) -> int:
    """Fills the folder `kit`, and returns its bytes."""
    if not options.wheel.match("hilo-*.whl") or not zipfile.is_zipfile(options.wheel):
        raise ValueError(f"{options.wheel} is no wheel of Hilo; `tools/dev wheel` makes one")
    shutil.copy(options.wheel, kit)
    with zipfile.ZipFile(
        kit / "kit.pyz", "w", zipfile.ZIP_DEFLATED, strict_timestamps=False
    ) as archive:
        for path, name in all_files(options):
            if name in archive.NameToInfo:
                raise ValueError(f"{path} has the name of an earlier file; rename one of them")
            archive.write(path, name)
    size = sum(path.stat().st_size for path in kit.iterdir())
    if size >= MOST_BYTES:
        raise ValueError(
            f"the kit would have {size / 1e6:.0f} MB, and must stay under {MOST_BYTES / 1e6:.0f}; "
            "pack fewer suites"
        )
    return size


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("wheel", type=Path, help="what `tools/dev wheel` made")
    add("folder", type=Path, help="where to put the kit; it must not exist")
    many = {"type": Path, "nargs": "+", "action": "extend", "default": []}
    add("--cases", metavar="DIR", **many, help="suites of modules with recorded results")
    add("--workloads", metavar="DIR", **many, help="suites of modules to time")
    add("--programs", metavar="FILE", **many, help="Python files with JAX programs to time")
    options = parser.parse_args()
    if options.folder.exists():
        parser.error(f"{options.folder} exists")
    return options


def main() -> int | str:
    options = parse_options()
    try:
        options.folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=options.folder.parent) as scratch:
            kit = Path(scratch, "kit")
            kit.mkdir()
            size = pack(options, kit)
            kit.rename(options.folder)
    except (OSError, ValueError) as error:
        return f"error: {error}"
    print(f"{options.folder}: {size / 1e6:.1f} MB. Copy it to the GPU, and run its kit.pyz.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
