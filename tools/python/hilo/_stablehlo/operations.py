"""The rules for operations on arrays. Each adds instructions, and gives the operation's results."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from jaxlib.mlir.dialects import chlo, stablehlo

from hilo._stablehlo.hlo_text import (
    Instruction,
    array_shape,
)
from hilo._stablehlo.operation import Operation, Results, Rule, keyword_of

_PARTS = {"c64": "f32", "c128": "f64"}


def _fields(record: Any, names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names.split()}


def _broadcast_scalar(op: Operation, x: Instruction) -> Instruction:
    """To the sizes of the result."""
    shape = array_shape(x.shape.element_type, op.shapes[0].sizes)
    return x if shape == x.shape else op.step("broadcast", shape, [x], dimensions=[])


# Elementwise operations.


def _accuracy(op: Operation) -> str | None:
    if (attribute := op.take("result_accuracy")) is None:
        return None
    accuracy = stablehlo.ResultAccuracyAttr(attribute)
    if "HIGHEST" in str(accuracy.mode):
        return "{mode=highest}"
    if not (accuracy.atol or accuracy.rtol or accuracy.ulps):
        return None
    return f"{{tolerance={{atol={accuracy.atol},rtol={accuracy.rtol},ulps={accuracy.ulps}}}}}"


def _same(opcode: str, op: Operation) -> Results:
    """HLO has the same operation, with the same operands."""
    return op.emit(opcode, result_accuracy=_accuracy(op)) if op.attributes else op.emit(opcode)


def _with_scalars(opcode: str, op: Operation) -> Results:
    """StableHLO lets a select's predicate and a clamp's bounds be scalars."""
    return op.emit(opcode, [_broadcast_scalar(op, x) for x in op.operands])


def _compare(op: Operation) -> Results:
    order = "TOTALORDER" if op.keyword("compare_type") == "TOTALORDER" else None
    return op.emit("compare", direction=op.keyword("comparison_direction"), type=order)


def _convert(op: Operation) -> Results:
    (x,) = op.operands
    if x.shape.element_type in _PARTS and op.shapes[0].element_type not in _PARTS:
        x = op.step("real", array_shape(_PARTS[x.shape.element_type], x.shape.sizes), [x])
    return op.emit("convert", [x])


def _atan(op: Operation) -> Results:
    """atan2(x, 1), or -i atanh(iz). Turning z by moving its parts keeps the signs of its zeros."""
    (x,) = op.operands
    if x.shape.element_type not in _PARTS:
        one = op.computation.add(op.origin, "constant", array_shape(x.shape.element_type), "1")
        return op.emit("atan2", [x, _broadcast_scalar(op, one)])
    part = array_shape(_PARTS[x.shape.element_type], x.shape.sizes)
    parts = [op.step("negate", part, [op.step("imag", part, [x])]), op.step("real", part, [x])]
    w = op.step("atanh", x.shape, [op.step("complex", x.shape, parts)])
    parts = [op.step("imag", part, [w]), op.step("negate", part, [op.step("real", part, [w])])]
    return op.emit("complex", parts)


def _reduce_precision(op: Operation) -> Results:
    bits = {name: op.value(name) for name in ("exponent_bits", "mantissa_bits")}
    return op.emit("reduce-precision", **bits)


# Movement.


def _broadcast(op: Operation) -> Results:
    added = len(op.integers("broadcast_sizes"))
    return op.emit("broadcast", dimensions=list(range(added, len(op.shapes[0].sizes))))


def _broadcast_in_dim(op: Operation) -> Results:
    """HLO's broadcast only adds dimensions. It neither stretches one of size 1 nor reorders them.

    So [3,1,2] to [2,5,3] with the dimensions {2,1,0} goes by way of [3,2] and [2,3].
    """
    (x,), sizes = op.operands, op.shapes[0].sizes
    places = op.integers("broadcast_dimensions")
    if places:
        places = [at for at, size in zip(places, x.shape.sizes, strict=True) if size == sizes[at]]
        x = op.reshaped(x, [sizes[at] for at in places])
        x = op.transposed(x, sorted(range(len(places)), key=places.__getitem__))
    return op.emit("broadcast", [x], dimensions=sorted(places))


def _slice(op: Operation) -> Results:
    bounds = map(op.integers, ("start_indices", "limit_indices", "strides"))
    return op.emit("slice", slice=[f"[{a}:{b}:{c}]" for a, b, c in zip(*bounds, strict=True)])


def _pad(op: Operation) -> Results:
    amounts = map(op.integers, ("edge_padding_low", "edge_padding_high", "interior_padding"))
    padding = "x".join(f"{a}_{b}_{c}" for a, b, c in zip(*amounts, strict=True))
    return op.emit("pad", padding=padding) if padding else op.operands[:1]


def _gather(op: Operation) -> Results:
    numbers = stablehlo.GatherDimensionNumbers(op.take("dimension_numbers"))
    return op.emit(
        "gather",
        **_fields(numbers, "offset_dims collapsed_slice_dims start_index_map index_vector_dim"),
        operand_batching_dims=numbers.operand_batching_dims or None,
        start_indices_batching_dims=numbers.start_indices_batching_dims or None,
        slice_sizes=op.integers("slice_sizes"),
        indices_are_sorted=op.value("indices_are_sorted") or None,
    )


def _barrier(op: Operation) -> Results:
    return op.emit("opt-barrier", [op.computation.pack_unless_single(op.origin, op.operands)])


# Operations that apply a region to elements.


def _window(op: Operation, sizes: Sequence[int], **attribute_names: str) -> str:
    """Each keyword is a field of HLO's window, and names the attribute that holds it."""
    fields = {"size": sizes, "stride": op.integers("window_strides")}
    fields["pad"] = [f"{low}_{high}" for low, high in op.integers("padding", [])]
    fields |= {key: op.integers(name) for key, name in attribute_names.items()}
    return "{" + " ".join(f"{key}={'x'.join(map(str, x))}" for key, x in fields.items() if x) + "}"


def _reduce(op: Operation) -> Results:
    operands = op.promoted(op.operands)
    return op.emit("reduce", operands, dimensions=op.integers("dimensions"), to_apply=op.body())


def _reduce_window(op: Operation) -> Results:
    sizes = op.integers("window_dimensions")
    window = _window(op, sizes, lhs_dilate="base_dilations", rhs_dilate="window_dilations")
    return op.emit("reduce-window", op.promoted(op.operands), window=window, to_apply=op.body())


def _select_and_scatter(op: Operation) -> Results:
    window = _window(op, op.integers("window_dimensions", [1] * len(op.shapes[0].sizes)))
    return op.emit("select-and-scatter", window=window, select=op.body(0), scatter=op.body(1))


def _scatter(op: Operation) -> Results:
    count = len(op.shapes)
    inputs, indices, updates = op.operands[:count], op.operands[count], op.operands[count + 1 :]
    numbers = stablehlo.ScatterDimensionNumbers(op.take("scatter_dimension_numbers"))
    return op.emit(
        "scatter",
        [*op.promoted(inputs), indices, *op.promoted(updates)],
        **_fields(numbers, "update_window_dims inserted_window_dims index_vector_dim"),
        scatter_dims_to_operand_dims=numbers.scattered_dims_to_operand_dims,
        input_batching_dims=numbers.input_batching_dims or None,
        scatter_indices_batching_dims=numbers.scatter_indices_batching_dims or None,
        indices_are_sorted=op.value("indices_are_sorted") or None,
        unique_indices=op.value("unique_indices") or None,
        to_apply=op.body(),
    )


def _sort(op: Operation) -> Results:
    dimension = op.value("dimension", -1) % len(op.shapes[0].sizes)
    is_stable = op.value("is_stable") or None
    return op.emit("sort", dimensions=[dimension], is_stable=is_stable, to_apply=op.body())


def _top_k(op: Operation) -> Results:
    op.take("k")
    op.take("is_stable")  # Hilo's always is.
    return op.emit("topk", k=op.shapes[0].sizes[-1], largest=op.value("largest", True))


def _scan(op: Operation) -> Results:
    _, carries = op.integers("operandSegmentSizes")
    op.take("resultSegmentSizes")
    op.take("scan_dim_size")
    return op.emit(
        "scan",
        dimensions=[op.value("dimension")],
        num_carries=carries,
        is_reverse=op.value("is_reverse"),
        is_associative=op.value("is_associative"),
        to_apply=op.body(),
    )


# Linear algebra and its kin.


def precision_of(op: Operation) -> list[str] | None:
    words = [keyword_of(x).lower() for x in op.take("precision_config") or ()]
    return words if set(words) - {"default"} else None


def _algorithm(op: Operation) -> str | None:
    if (attribute := op.take("algorithm")) is None:
        return None
    algorithm = stablehlo.DotAlgorithm(attribute)
    types = [algorithm.lhs_precision_type, algorithm.rhs_precision_type]
    words = ["any_f8" if str(x).startswith("f8") else str(x) for x in types]
    words.append(str(algorithm.accumulation_type))
    if algorithm.num_primitive_operations > 1:
        words.append(f"x{algorithm.num_primitive_operations}")
    if algorithm.allow_imprecise_accumulation:
        words.append("fast_accum")
    return "dot_" + "_".join(words)


def _contraction(op: Operation, numbers: Any) -> dict[str, Any]:
    return {
        "lhs_batch_dims": numbers.lhs_batching_dimensions or None,
        "lhs_contracting_dims": numbers.lhs_contracting_dimensions,
        "rhs_batch_dims": numbers.rhs_batching_dimensions or None,
        "rhs_contracting_dims": numbers.rhs_contracting_dimensions,
        "operand_precision": precision_of(op),
        "algorithm": _algorithm(op),
    }


def _dot_general(op: Operation) -> Results:
    numbers = stablehlo.DotDimensionNumbers(op.take("dot_dimension_numbers"))
    return op.emit("dot", **_contraction(op, numbers))


def _ragged_dot(op: Operation) -> Results:
    numbers = chlo.RaggedDotDimensionNumbers(op.take("ragged_dot_dimension_numbers"))
    return op.emit(
        "ragged-dot",
        **_contraction(op, numbers),
        lhs_ragged_dims=numbers.lhs_ragged_dimensions,
        rhs_group_dims=numbers.rhs_group_dimensions or None,
    )


def _labels(letters: dict[int, str], spatial_dimensions: Sequence[int]) -> str:
    """Such as b01f."""
    labels = letters | {at: str(i) for i, at in enumerate(spatial_dimensions)}
    return "".join(labels[at] for at in sorted(labels))


def _convolution(op: Operation) -> Results:
    n = stablehlo.ConvDimensionNumbers(op.take("dimension_numbers"))
    image = {n.input_batch_dimension: "b", n.input_feature_dimension: "f"}
    kernel = {n.kernel_input_feature_dimension: "i", n.kernel_output_feature_dimension: "o"}
    result = {n.output_batch_dimension: "b", n.output_feature_dimension: "f"}
    sizes = [op.operands[1].shape.sizes[at] for at in n.kernel_spatial_dimensions]
    dilations = {"lhs_dilate": "lhs_dilation", "rhs_dilate": "rhs_dilation"}
    return op.emit(
        "convolution",
        window=_window(op, sizes, **dilations, rhs_reversal="window_reversal"),
        dim_labels=f"{_labels(image, n.input_spatial_dimensions)}_"
        f"{_labels(kernel, n.kernel_spatial_dimensions)}->"
        f"{_labels(result, n.output_spatial_dimensions)}",
        feature_group_count=op.value("feature_group_count"),
        batch_group_count=op.value("batch_group_count"),
        operand_precision=precision_of(op),
    )


def _triangular_solve(op: Operation) -> Results:
    flags = {name: op.value(name) for name in ("left_side", "lower", "unit_diagonal")}
    return op.emit("triangular-solve", **flags, transpose_a=op.keyword("transpose_a"))


def _fft(op: Operation) -> Results:
    return op.emit("fft", fft_type=op.keyword("fft_type"), fft_length=op.integers("fft_length"))


def _batch_norm(opcode: str, op: Operation) -> Results:
    return op.emit(opcode, epsilon=op.value("epsilon"), feature_index=op.value("feature_index"))


def _rng(op: Operation) -> Results:
    distribution = f"rng_{op.keyword('rng_distribution').lower()}"
    return op.emit("rng", op.operands[:2], distribution=distribution)  # The third is the shape.


def _rng_bit_generator(op: Operation) -> Results:
    return op.emit("rng-bit-generator", algorithm=f"rng_{op.keyword('rng_algorithm').lower()}")


def _with_dimension(opcode: str, op: Operation) -> Results:
    return op.emit(opcode, dimensions=[op.value("dimension")])


_SAME_IN_STABLEHLO = """
    abs add after_all and atan2 bitcast_convert cbrt ceil complex cosine count_leading_zeros divide
    dynamic_update_slice exp2 exponential exponential_minus_one floor fma imag is_finite log log2
    log_plus_one logistic maximum minimum multiply negate not or partition_id popcnt power real
    remainder replica_id reshape round_nearest_afz round_nearest_even rsqrt shift_left
    shift_right_arithmetic shift_right_logical sign sine sqrt subtract tan tanh tuple xor
""".split()  # noqa: SIM905
_SAME_IN_CHLO = ("acos", "acosh", "asin", "asinh", "atanh", "cosh", "erf", "mulhi", "sinh", "tan")

# Each has one result, which follows from its operands alone.
ARITHMETIC: dict[str, Rule] = {
    **{f"stablehlo.{x}": partial(_same, x.replace("_", "-")) for x in _SAME_IN_STABLEHLO},
    **{f"chlo.{x}": partial(_same, x) for x in _SAME_IN_CHLO},
    "stablehlo.convert": _convert,
}

RULES: dict[str, Rule] = {
    **ARITHMETIC,
    "chlo.atan": _atan,
    "chlo.ragged_dot": _ragged_dot,
    "chlo.scan": _scan,
    "chlo.top_k": _top_k,
    "stablehlo.batch_norm_grad": partial(_batch_norm, "batch-norm-grad"),
    "stablehlo.batch_norm_inference": partial(_batch_norm, "batch-norm-inference"),
    "stablehlo.batch_norm_training": partial(_batch_norm, "batch-norm-training"),
    "stablehlo.broadcast": _broadcast,
    "stablehlo.broadcast_in_dim": _broadcast_in_dim,
    "stablehlo.cholesky": lambda op: op.emit("cholesky", lower=op.value("lower", False)),
    "stablehlo.clamp": partial(_with_scalars, "clamp"),
    "stablehlo.compare": _compare,
    "stablehlo.concatenate": partial(_with_dimension, "concatenate"),
    "stablehlo.convolution": _convolution,
    "stablehlo.create_token": partial(_same, "after-all"),
    "stablehlo.dot_general": _dot_general,
    "stablehlo.dynamic_slice": lambda op: op.emit(
        "dynamic-slice", dynamic_slice_sizes=op.integers("slice_sizes")
    ),
    "stablehlo.fft": _fft,
    "stablehlo.gather": _gather,
    "stablehlo.get_dimension_size": partial(_with_dimension, "get-dimension-size"),
    "stablehlo.get_tuple_element": lambda op: op.emit("get-tuple-element", index=op.value("index")),
    "stablehlo.iota": lambda op: op.emit("iota", iota_dimension=op.value("iota_dimension")),
    "stablehlo.map": lambda op: op.emit(
        "map", dimensions=op.integers("dimensions"), to_apply=op.body()
    ),
    "stablehlo.optimization_barrier": _barrier,
    "stablehlo.pad": _pad,
    "stablehlo.reduce": _reduce,
    "stablehlo.reduce_precision": _reduce_precision,
    "stablehlo.reduce_window": _reduce_window,
    "stablehlo.reverse": lambda op: op.emit("reverse", dimensions=op.integers("dimensions")),
    "stablehlo.rng": _rng,
    "stablehlo.rng_bit_generator": _rng_bit_generator,
    "stablehlo.scatter": _scatter,
    "stablehlo.select": partial(_with_scalars, "select"),
    "stablehlo.select_and_scatter": _select_and_scatter,
    "stablehlo.set_dimension_size": partial(_with_dimension, "set-dimension-size"),
    "stablehlo.slice": _slice,
    "stablehlo.sort": _sort,
    "stablehlo.transpose": lambda op: op.emit("transpose", dimensions=op.integers("permutation")),
    "stablehlo.triangular_solve": _triangular_solve,
}
