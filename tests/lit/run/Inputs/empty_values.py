"""Gives each flag that takes a value an empty one, and expects a usage error that names it."""

import re
import subprocess
import sys

DEBUG_USAGE = subprocess.check_output(["hilo-debug", "--help"], text=True)
DEBUG_COMMANDS = re.findall(r"^  ([a-z]+)  ", DEBUG_USAGE, re.MULTILINE)
TOOLS = ["hilo-run", "hilo-exec", "hilo-opt", *(f"hilo-debug {name}" for name in DEBUG_COMMANDS)]
LISTS = {"--passes", "--print-after", "--disable-passes"}

tried = set()
for tool in TOOLS:
    usage = subprocess.check_output([*tool.split(), "--help"], text=True)
    for flag in re.findall(r"^  (--[\w-]+(?==)|-o)", usage, re.MULTILINE):
        if flag in tried and flag != "-o":
            continue
        tried.add(flag)
        empty = [flag, ""] if flag == "-o" else [f"{flag}="]
        done = subprocess.run([*tool.split(), sys.argv[1], *empty], capture_output=True, text=True)
        if flag in LISTS:
            assert done.returncode == 0, (tool, flag, done.stderr)
        else:
            assert done.returncode == 2 and flag in done.stderr, (tool, flag, done.stderr)
assert {"--inputs", "--html", "--dump_to", "-o"} <= tried, tried
