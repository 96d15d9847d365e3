"""What older programs hold: StableHLO's deprecated operations, and MHLO, from which it came.

MLIR has a pass from MHLO to StableHLO, but that pass folds.
"""

from typing import Any

from jaxlib.mlir import ir

from hilo._stablehlo import operations
from hilo._stablehlo.hlo_text import TranslationError, array_shape
from hilo._stablehlo.operation import Operation, Results, Rule


def current_name(name: str) -> str:
    """The name under which an operation has its rule."""
    if not name.startswith("mhlo.") or name in RULES:
        return name
    in_chlo = name.replace("mhlo.", "chlo.").replace("topk", "top_k")
    return in_chlo if in_chlo in operations.RULES else name.replace("mhlo.", "stablehlo.")


def current_attribute(attribute: Any) -> Any:
    """StableHLO spells dimension numbers and their kin as MHLO does."""
    if type(attribute) is not ir.Attribute or not (text := str(attribute)).startswith("#mhlo."):
        return attribute
    try:
        return ir.Attribute.parse(text.replace("#mhlo.", "#stablehlo."), attribute.context)
    except ir.MLIRError:
        raise TranslationError(f"Hilo does not know the attribute {text}") from None


def _dot(op: Operation) -> Results:
    return op.emit(
        "dot",
        lhs_contracting_dims=[len(op.operands[0].shape.sizes) - 1],
        rhs_contracting_dims=[0],
        operand_precision=operations.precision_of(op),
    )


def _einsum(op: Operation) -> Results:
    """A dot, which puts its batch first, then a transpose into the order of the result."""
    config = op.value("einsum_config").replace(" ", "")
    inputs, _, result = config.partition("->")
    lhs, _, rhs = inputs.partition(",")
    shared = [x for x in lhs if x in rhs]
    batch, summed = [x for x in shared if x in result], [x for x in shared if x not in result]
    labels = batch + [x for x in lhs + rhs if x not in shared]
    ranks = [len(x.sizes) for x in (op.operands[0].shape, op.operands[1].shape, op.shapes[0])]
    counts = [len(set(x)) for x in (lhs, rhs, result)]
    if "." in config or counts != ranks or sorted(labels) != sorted(result):
        raise TranslationError(f"Hilo has einsum only as a product of matrices, and not {config}")
    sizes = [op.shapes[0].sizes[result.index(x)] for x in labels]
    product = op.step(
        "dot",
        array_shape(op.shapes[0].element_type, sizes),
        op.operands,
        lhs_batch_dims=[lhs.index(x) for x in batch] or None,
        lhs_contracting_dims=[lhs.index(x) for x in summed],
        rhs_batch_dims=[rhs.index(x) for x in batch] or None,
        rhs_contracting_dims=[rhs.index(x) for x in summed],
    )
    return [op.transposed(product, [labels.index(x) for x in result])]


def _torch_index_select(op: Operation) -> Results:
    """The dimensions of the indices, but for their batch, take the place of `dim`."""
    sizes, index_rank = op.operands[0].shape.sizes, len(op.operands[1].shape.sizes)
    dim, batch = op.value("dim") % len(sizes), op.value("batch_dims")
    batch += index_rank if batch < 0 else 0
    return op.emit(
        "gather",
        offset_dims=[*range(batch, dim), *range(dim + index_rank - batch, len(op.shapes[0].sizes))],
        collapsed_slice_dims=[dim],
        start_index_map=[dim],
        index_vector_dim=index_rank,
        operand_batching_dims=list(range(batch)) or None,
        start_indices_batching_dims=list(range(batch)) or None,
        slice_sizes=[1 if d < batch or d == dim else size for d, size in enumerate(sizes)],
    )


RULES: dict[str, Rule] = {
    "mhlo.add_dependency": lambda op: op.emit("add-dependency"),
    "mhlo.copy": lambda op: op.emit("copy"),
    "mhlo.stochastic_convert": lambda op: op.emit("stochastic-convert"),
    "stablehlo.dot": _dot,
    "stablehlo.einsum": _einsum,
    "stablehlo.torch_index_select": _torch_index_select,
}
