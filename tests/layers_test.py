"""Checks that each layer includes only the layers before it, and that only codegen sees LLVM.

Also that no two headers define one type, which no compiler reports and the linker gets wrong.
"""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SEES = {
    "ir": {"ir"},
    "passes": {"ir", "passes"},
    "runtime": {"ir", "runtime"},
    "codegen": {"ir", "passes", "runtime", "codegen", "llvm"},
    "tools": {"ir", "passes", "runtime", "codegen", "tools"},
}
LLVM = {"llvm", "llvm-c", "mlir", "mlir-c", "lld"}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
SCOPE_OR_TYPE = re.compile(r"(?m)^(?:namespace (\S+)|(?:struct|class|enum class) (\w+)(?: .*)?) \{")


def forbidden_includes(layer: str, text: str) -> list[str]:
    """The includes in `text` that a file of `layer` may not have."""
    found = []
    for path in INCLUDE.findall(text):
        first = path.split("/")[0]
        target = "llvm" if first in LLVM else first
        if target in {*SEES, "llvm", "tests", ".."} and target not in SEES[layer]:
            found.append(path)
    return found


class LayersTest(unittest.TestCase):
    def test_no_layer_sees_a_later_one(self) -> None:
        for layer in SEES:
            files = [p for p in (ROOT / layer).rglob("*") if p.suffix in (".h", ".cc", ".def")]
            self.assertTrue(files, layer)
            for file in sorted(files):
                with self.subTest(file=str(file.relative_to(ROOT))):
                    self.assertEqual(forbidden_includes(layer, file.read_text()), [])

    def test_no_two_headers_define_one_type(self) -> None:
        homes: dict[str, Path] = {}
        for file in sorted(p for layer in SEES for p in (ROOT / layer).rglob("*.h")):
            scope = ""
            for namespace, name in SCOPE_OR_TYPE.findall(file.read_text()):
                scope = namespace or scope
                if name:
                    with self.subTest(type=f"{scope}::{name}"):
                        self.assertEqual(homes.setdefault(f"{scope}::{name}", file), file)
        self.assertIn("hilo::Module", homes)

    def test_finds_forbidden_includes(self) -> None:
        text = '#include "ir/shape.h"\n#include "runtime/client.h"\n#include <mlir/IR/Value.h>\n'
        self.assertEqual(
            forbidden_includes("passes", text), ["runtime/client.h", "mlir/IR/Value.h"]
        )
        self.assertEqual(forbidden_includes("codegen", text), [])


if __name__ == "__main__":
    unittest.main()
