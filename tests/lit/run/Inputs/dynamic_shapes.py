"""dynamic_shapes.py TEMPLATE: each dynamic result is that of the same module with static shapes.

In the template, {n + 1} stands for a dimension: `<=6` in the dynamic module, where n has its bound
of 5, and the size itself in a static one. A line that starts with D or S is for that kind alone.
"""

import re
import subprocess
import sys
from pathlib import Path

BOUND = 5


def instantiate(template, n, is_dynamic):
    def dimension(match):
        size = eval(match[1], {"n": BOUND if is_dynamic else n})
        return f"<={size}" if is_dynamic else str(size)

    own, other = "DS" if is_dynamic else "SD"
    text = re.sub(rf"(?m)^{other} .*\n|^{own} ", "", template).replace("SIZE", str(n))
    return re.sub(r"\{([^{}=_]*\bn\b[^{}]*)\}", dimension, text)


def results(text, platform):
    command = ["hilo-run", "-", f"--platform={platform}", "--print_literals"]
    return subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout


template = Path(sys.argv[1]).read_text()
for n, platform in [(2, "interpreter"), (3, "cpu"), (4, "interpreter"), (5, "interpreter")]:
    want = results(instantiate(template, n, is_dynamic=False), "interpreter").splitlines()
    got = results(instantiate(template, n, is_dynamic=True), platform).splitlines()
    wrong = [f"got  {a}\nwant {b}" for a, b in zip(got, want, strict=True) if a != b]
    if wrong or not want or "nan" in "".join(want):
        sys.exit("\n".join([f"with n = {n} on {platform}:", *wrong]))
