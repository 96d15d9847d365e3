"""How JAX lowers linear algebra for Hilo, where its own rules for a CPU or a GPU do worse."""

import dataclasses
from typing import Any

from jax import lax

# ir/small_matrices.cc has this number too.
_MOST_ELEMENTS = 32 * 32


def lu_lowering(for_small: Any, for_large: Any) -> Any:
    """Combines two of JAX's entries for lowering `lu`.

    Most of its rules make a loop that turns the pivots into a permutation, which costs a small
    matrix more than the factorization does. The call LuDecomposition gives the permutation itself.
    """

    def lower(ctx: Any, operand: Any) -> Any:
        shape = ctx.avals_in[0].shape
        is_static = all(isinstance(size, int) for size in shape)
        is_small = is_static and 0 not in shape and shape[-2] * shape[-1] <= _MOST_ELEMENTS
        return (for_small if is_small else for_large).rule(ctx, operand)

    return dataclasses.replace(for_large, rule=lower)


def ragged_dot_lowering(as_instruction: Any, as_masked_dot: Any) -> Any:
    """Combines two of JAX's entries for lowering a ragged dot.

    The masked dot works on a copy of the operand for each group. It is kept only for a precision
    that names an algorithm, which JAX does not pass on to the instruction.
    """

    def lower(ctx: Any, *operands: Any, precision: Any, **parameters: Any) -> Any:
        names_algorithm = isinstance(precision, (lax.DotAlgorithm, lax.DotAlgorithmPreset))
        entry = as_masked_dot if names_algorithm else as_instruction
        return entry.rule(ctx, *operands, precision=precision, **parameters)

    return dataclasses.replace(as_instruction, rule=lower)
