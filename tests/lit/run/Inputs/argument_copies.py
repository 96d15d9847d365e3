"""argument_copies.py SCRATCH: prints how many times hilo-run holds its arguments at its peak."""

import os
import resource
import subprocess
import sys
from pathlib import Path

PARAMETERS = 16
ELEMENTS = 1 << 21


def peak_bytes(elements):
    """Of all children so far."""
    lines = [f"x{i} = f32[{elements}] parameter({i})" for i in range(PARAMETERS)]
    lines.append("ROOT y = f32[1] slice(x0), slice={[0:1]}")
    Path(sys.argv[1]).write_text("HloModule m\nENTRY main {\n" + "\n".join(lines) + "\n}\n")
    # A sanitizer would keep what is freed.
    options = {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"}
    subprocess.run(["hilo-run", sys.argv[1]], env=os.environ | options, check=True)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10


small = peak_bytes(2)
print("copies:", round((peak_bytes(ELEMENTS) - small) / (4 * PARAMETERS * ELEMENTS)))
