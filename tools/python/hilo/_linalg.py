"""How JAX lowers linear algebra for Hilo, where its own rules for a CPU or a GPU do worse."""

import dataclasses
from typing import Any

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
