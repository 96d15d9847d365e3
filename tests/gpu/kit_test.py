#!/usr/bin/env python3
"""Packs the hardware kit, runs it on the simulators, and spoils things to see it fail.

Needs a finished build, and jax. The package in build/python stands in for the wheel.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np

HERE = Path(__file__).resolve().parent
PACKAGE = HERE.parent.parent / "build/python"
WHEEL = "hilo-0-py3-none-any.whl"
FAILED, USAGE, INCOMPLETE = 1, 2, 3

MODULE = """HloModule roots
ENTRY main {
  x = f32[4] parameter(0)
  root = f32[4] sqrt(x)
  wide = bf16[4] convert(x)
  narrow = f8e5m2[4] convert(x)
  ROOT all = (f32[4], bf16[4], f8e5m2[4]) tuple(root, wide, narrow)
}"""
X = np.array([2, -0.0, np.inf, -3], "f4")
RESULTS = [{"type": "f32[4]", "rtol": 1e-6}, {"type": "bf16[4]"}, {"type": "f8e5m2[4]"}]
WORKLOAD = {"name": "roots", "class": "own", "tolerance": 1e-5, "inputs": ["f32[4] uniform(1,2)"]}
SPOILED = {
    "rounding": {"root": (1.41422, -0.0, np.inf, np.nan)},
    "zero": {"root": (2**0.5, 0.0, np.inf, np.nan)},
    "infinity": {"root": (2**0.5, -0.0, np.nan, np.nan)},
    "shape": {"root": [(2**0.5, -0.0, np.inf, np.nan)]},
    "bf16": {"wide": X + 1},
    "f8": {"narrow": X * 2},
}
PROGRAMS = """
import os
import jax

def program(on_hilo):
    def make(rng):
        factor = on_hilo() if jax.default_backend() == "hilo" else 2
        return lambda x: x * factor, (rng.random(5, "f4"),)
    return "own", make, 1e-6

PROGRAMS = {"crash": program(os.abort), "wrong": program(lambda: 2.01), "right": program(lambda: 2)}
"""
# It runs the program as the real one does, and logs what $FINDINGS says of its tool.
SANITIZER = r"""#!/bin/bash
while [[ $1 == --* ]]; do
  case $1 in --tool=*) tool=${1#*=} ;; --log-file=*) log=${1#*=} ;; esac
  shift
done
case $tool,$FINDINGS in
  *,silence) echo "========= Target application terminated before first instrumented API call" ;;
  racecheck,race) echo "========= RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)" ;;
  racecheck,*) echo "========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)" ;;
  synccheck,race) echo "========= ERROR SUMMARY: 10 errors" ;;
  *) echo "========= ERROR SUMMARY: 0 errors" ;;
esac > "$log"
exec "$@"
"""


def add_case(folder, name, root=(2**0.5, -0.0, np.inf, np.nan), wide=X, narrow=X):
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.hlo").write_text(MODULE)
    np.savez(folder / f"{name}.in.npz", X)
    wide = np.array(wide, ml_dtypes.bfloat16).view("V2")
    narrow = np.array(narrow, ml_dtypes.float8_e5m2).view("V1")
    np.savez(folder / f"{name}.out.npz", np.array(root, "f4"), wide, narrow)
    return {"name": name, "results": RESULTS, "signed_zeros": True}


def write_wheel_of_build(path):
    """Of the build's programs and libraries, it takes those that the kit runs."""
    with zipfile.ZipFile(path, "w", strict_timestamps=False) as wheel:
        for folder, _, names in os.walk(PACKAGE, followlinks=True):
            for file in (Path(folder, name) for name in names):
                if file.suffix not in (".a", ".pyc") and file.name not in ("hilo-opt", "hilo-exec"):
                    wheel.write(file, file.relative_to(PACKAGE))


def write_wheel_of_script(path, script):
    """Its hilo-run is a shell script, in which `real` is the build's."""
    with zipfile.ZipFile(path, "w") as wheel:
        real = f'real() {{ "{PACKAGE}/hilo/bin/hilo-run" "$@"; }}'
        wheel.writestr("hilo/bin/hilo-run", f"#!/bin/bash\n{real}\n{script}\n")
        wheel.writestr("hilo/bin/hilo-debug", f'#!/bin/sh\n"{PACKAGE}/hilo/bin/hilo-debug" "$@"\n')


def pack(*arguments):
    command = [sys.executable, HERE / "pack.py", *arguments]
    return subprocess.run(command, check=False, capture_output=True, text=True)


def squeeze(table):
    return re.sub(" +", " ", table)


class KitTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.shared = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        good, spoiled, programs = (cls.shared / name for name in ("good", "spoiled", "suite.py"))
        cases = [add_case(good, "roots")]
        (good / "manifest.json").write_text(json.dumps({"cases": cases, "workloads": [WORKLOAD]}))
        cases = [add_case(spoiled, name, **results) for name, results in SPOILED.items()]
        (spoiled / "manifest.json").write_text(json.dumps({"cases": cases}))
        programs.write_text(PROGRAMS)
        write_wheel_of_script(cls.shared / WHEEL, "exit 9")
        suites = ["--cases", good, spoiled, "--workloads", good, "--programs", programs]
        for name, flags in (("bare", []), ("full", suites)):
            done = pack(cls.shared / WHEEL, cls.shared / name, *flags)
            assert done.returncode == 0, done.stderr
        write_wheel_of_build(cls.shared / "built.zip")

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, *flags, kit="full", hilo_run=None, platform="rocm-sim", **variables):
        """Moves the script, and puts another wheel beside it, as one does after a fix."""
        shutil.copy(self.shared / kit / "kit.pyz", self.folder)
        if hilo_run:
            write_wheel_of_script(self.folder / WHEEL, hilo_run)
        else:
            shutil.copy(self.shared / "built.zip", self.folder / WHEEL)
        return subprocess.Popen(
            [sys.executable, "kit.pyz", f"--platform={platform}", *flags],
            cwd=self.folder,
            env=os.environ | {"TMPDIR": str(self.folder)} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run_kit(self, *flags, status, **options):
        process = self.start(*flags, **options)
        output = process.communicate()[0]
        self.assertEqual(process.returncode, status, output)
        return squeeze(output)

    def test_own_checks_pass_on_both_vendors(self):
        table = self.run_kit("checks", kit="bare", status=0)
        self.assertIn("| training: transformer, donated | passed |", table)
        self.assertRegex(table, r"\| emitters \| \d\d passed \|")
        flags = ("checks", "--filter=^(?!.*transformer|spoiled)")
        table = self.run_kit(*flags, platform="cuda-sim", status=0)
        self.assertIn("| a first run | passed on sm_90 |", table)
        self.assertIn("| good | 1 passed |", table)

    def test_fails_on_each_wrong_record(self):
        table = self.run_kit("checks", "--filter=spoiled", status=FAILED)
        self.assertIn(f"| spoiled | {len(SPOILED)} FAILED |", table)
        self.assertIn("spoiled/zero FAILED: result 0: 1 of 4 differ; element 1 is -0.0", table)

    def test_fails_on_wrong_kernels(self):
        mutate = "sed -i 's/divide(x, mask)/divide(mask, x)/; s/add(y, y)/xor(y, y)/' $1"
        flags = ("checks", "--filter=float check|checksums")
        table = self.run_kit(*flags, hilo_run=f'{mutate}; real "$@"', status=FAILED)
        self.assertIn("float check FAILED: the log has", table)
        self.assertIn("checksums FAILED: the log has", table)
        flip = 'grep -q tanh $1 && set -- "$@" --inject=flip:tanh.2; real "$@"'
        table = self.run_kit("checks", "--filter=train_step", hilo_run=flip, status=FAILED)
        self.assertIn("training: train_step.hlo FAILED: exit status 3", table)

    def test_fails_on_a_fault_in_training(self):
        flags = ("checks", "--filter=donated", "--flags=--inject=fault:100")
        self.assertRegex(self.run_kit(*flags, status=FAILED), "donated FAILED: exit status 1: jax")

    def test_races_modules(self):
        table = self.run_kit("bench", "--filter=softmax|good", status=0)
        self.assertRegex(table, r"\| softmax \| agrees( \| [\d.]+%?){6} \|")
        self.assertIn("| class own | mean of 1 of 1 |", table)
        flip = 'grep -q sqrt $1 && set -- "$@" --inject=flip:root; real "$@"'
        table = self.run_kit("bench", "--filter=good", hilo_run=flip, status=FAILED)
        self.assertIn("good/roots FAILED: result 0", table)

    def test_races_generated_matmuls_and_attention(self):
        table = self.run_kit("bench", "--filter=matmul f16", status=0)
        self.assertIn("| class generated matmul | mean of 1 of 1 |", table)
        table = self.run_kit("jax", "--filter=attention, gradient", status=0)
        self.assertIn("| attention, gradient | agrees |", table)

    def test_races_programs_and_goes_on_after_a_crash(self):
        table = self.run_kit("jax", "--filter=suite|loop$", status=FAILED)
        self.assertIn("| a training loop | agrees |", table)
        self.assertIn("suite/crash FAILED: Aborted", table)
        self.assertIn("suite/wrong FAILED: result 0 is off by", table)
        self.assertIn("| suite/right | agrees |", table)
        self.assertIn("| a clean exit | passed |", table)

    def test_reads_the_sanitizers_log(self):
        tool = self.folder / "compute-sanitizer"
        tool.write_text(SANITIZER)
        tool.chmod(0o755)
        flags = ("sanitizer", "--filter=transposes|injected")
        options = {"platform": "cuda-sim", "PATH": f"{self.folder}:{os.environ['PATH']}"}
        table = self.run_kit(*flags, **options, status=0)
        self.assertIn("| memcheck injected failures | passed |", table)
        table = self.run_kit(*flags, **options, FINDINGS="race", status=FAILED)
        self.assertIn("| memcheck emitters | 1 passed |", table)
        self.assertIn("racecheck emitters/transposes FAILED: RACECHECK SUMMARY: 1 hazard", table)
        self.assertIn("| synccheck emitters | 1 FAILED |", table)
        table = self.run_kit(*flags, **options, FINDINGS="silence", status=INCOMPLETE)
        self.assertIn("compute-sanitizer does not work here: Target application", table)

    def hanging_on_graphs(self):
        """A hilo-run that leaves its process's number in the file `hung`."""
        hang = f"echo $$ > draft; mv draft {self.folder / 'hung'}; exec sleep 600"
        return f'if [[ $* == *repeats=10* ]]; then {hang}; fi; real "$@"'

    def test_leaves_its_table_when_it_is_stopped(self):
        flags = ("checks", "--jobs=1", "--filter=streams|graphs")
        hung = self.folder / "hung"
        for number in (signal.SIGTERM, signal.SIGKILL):
            hung.unlink(missing_ok=True)
            process = self.start(*flags, hilo_run=self.hanging_on_graphs())
            while not hung.exists():
                self.assertIsNone(process.poll())
                time.sleep(0.02)
            process.send_signal(number)
            process.communicate()
            if number == signal.SIGKILL:
                os.kill(int(hung.read_text()), signal.SIGKILL)
            else:
                self.assertEqual(process.returncode, INCOMPLETE)
                self.assertRaises(ProcessLookupError, os.kill, int(hung.read_text()), 0)
            table = squeeze((self.folder / "results/checks.md").read_text())
            self.assertIn("| streams | passed |\n| graphs | not run |", table)
            shutil.rmtree(self.folder / "results")

    def test_ends_a_hung_run(self):
        hang = "exec sleep 600"
        table = self.run_kit("checks", "--timeout=0.2", hilo_run=hang, status=FAILED)
        self.assertIn("a first run FAILED: still running after 0.2 s", table)
        table = self.run_kit("checks", "--minutes=0.005", hilo_run=hang, status=INCOMPLETE)
        self.assertIn("1 not run: the part's time was up", table)

    def test_passes_on_hilos_complaint(self):
        table = self.run_kit(hilo_run="echo 'error: no driver' >&2; exit 1", status=FAILED)
        self.assertEqual(table.count("a first run FAILED: exit status 1: error: no driver"), 4)
        self.assertIn("$ ", (self.folder / "results/jax.log").read_text())

    def test_says_when_the_vendors_blas_is_not_in_use(self):
        note = "echo 'note: cuda:0 multiplies matrices with generated kernels: too old' >&2"
        flags = ("checks", "--filter=streams")
        table = self.run_kit(*flags, hilo_run=f'{note}; real "$@"', status=INCOMPLETE)
        self.assertIn("1 not run: Hilo multiplies matrices with generated kernels: too old", table)

    def test_selects_checks(self):
        table = self.run_kit("checks", "--filter=spoiled", "--shard=2/3", status=FAILED)
        self.assertIn("| spoiled | 2 FAILED |", table)
        self.assertIn("leave no check", self.run_kit("checks", "--filter=^$", status=INCOMPLETE))
        self.assertIn("there is no part tests", self.run_kit("tests", status=USAGE))

    def test_pack_refuses_bad_input(self):
        wheel, kit = self.shared / WHEEL, self.folder / "kit"
        large = self.folder / WHEEL
        with zipfile.ZipFile(large, "w") as archive:
            archive.writestr("zeros", bytes(60_000_000))
        for arguments, complaint in [
            ([HERE / "pack.py", kit], "is no wheel of Hilo"),
            ([large, kit], "must stay under 60"),
            ([wheel, kit, "--cases", self.folder], "manifest.json"),
            ([wheel, kit, "--workloads", self.shared / "spoiled"], 'a list of "workloads"'),
            ([wheel, kit, "--cases", *[self.shared / "good"] * 2], "the name of an earlier file"),
        ]:
            done = pack(*arguments)
            self.assertEqual(done.returncode, FAILED)
            self.assertIn(complaint, done.stderr)
            self.assertFalse(kit.exists())


if __name__ == "__main__":
    unittest.main()
