"""Finds the targets of all custom calls in JAX's source."""

import ast
from collections.abc import Iterator
from pathlib import Path

import jax

ROOT = Path(jax.__file__).parent
# Each takes the target as its first argument, or as call_target_name.
EMITTERS = (
    "custom_call",
    "CustomCallOp",
    "ffi_call",
    "ffi_lowering",
    "build_ffi_lowering_function",
    "_linalg_ffi_lowering",
    "_wrap_with_spmd_op",
)
# These emit no call of their own.
PLUMBING = ("_src/ffi.py", "_src/export/serialization.py", "_src/internal_test_util/")


def _name(function: ast.expr) -> str:
    return str(getattr(function, "attr", getattr(function, "id", "")))


def _target(call: ast.Call) -> ast.expr | None:
    if _name(call.func) == "partial" and call.args and _name(call.args[0]) in EMITTERS:
        return call.args[1]
    if _name(call.func) not in EMITTERS:
        return None
    named = [keyword.value for keyword in call.keywords if keyword.arg == "call_target_name"]
    return (named or call.args)[0]


def _texts(node: ast.AST, scope: ast.AST, module: ast.Module) -> set[str]:
    """The strings that `node` can be, with * for a part that is known only at run time."""
    match node:
        case ast.Constant(value=str(text)):
            return {text}
        case ast.JoinedStr(values=parts):
            return {"".join(str(p.value) if isinstance(p, ast.Constant) else "*" for p in parts)}
        case ast.Call(func=ast.Attribute(attr="prepare_lapack_call"), args=[routine, *_]):
            return {f"lapack_*{text}" for text in _texts(routine, scope, module)}
        case ast.Call(func=ast.Attribute(attr="get", value=ast.Dict() as table)):
            values: list[ast.AST] = [*table.values]
        case ast.Call(func=ast.Attribute(attr="get" | "partial"), args=[wrapped]):
            values = [wrapped]
        case ast.Call(func=function):
            values = [function]
        case ast.FunctionDef():  # It picks one from a table.
            values = [n.value for n in ast.walk(node) if isinstance(n, ast.Subscript)]
        case ast.Dict():
            values = [*node.values]
        case ast.IfExp():
            values = [node.body, node.orelse]
        case ast.Name(id=variable):
            values = [n for n in module.body if getattr(n, "name", "") == variable] or [
                statement.value
                for statement in [*ast.walk(scope), *module.body]
                if isinstance(statement, ast.Assign) and _name(statement.targets[0]) == variable
            ]
        case _:
            values = []
    return {text for value in values for text in _texts(value, scope, module)}


def custom_call_targets() -> Iterator[tuple[str, set[str]]]:
    """Each place that emits a custom call, with its targets. That is empty if we cannot tell."""
    for path in sorted(ROOT.rglob("*.py")):
        file, source = str(path.relative_to(ROOT)), path.read_text()
        if file.startswith(PLUMBING) or not any(emitter in source for emitter in EMITTERS):
            continue
        module = ast.parse(source)
        for scope in module.body:
            if getattr(scope, "name", "") in EMITTERS:
                continue
            for node in ast.walk(scope):
                if isinstance(node, ast.Call) and (target := _target(node)):
                    yield f"{file}:{node.lineno}", _texts(target, scope, module)
