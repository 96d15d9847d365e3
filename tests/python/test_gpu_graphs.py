"""A steady loop on a GPU replays its graphs."""

import pytest

# Six arrays that share one size of block in the allocator, and a kernel for each.
LOOP = """
    import sys

    import jax
    import numpy as np

    def step(state, batch):
        return [x + batch for x in state], state[0][0] * batch

    step = jax.jit(step, donate_argnums=[0] if sys.argv[1] == "donate" else [])
    state = jax.device_put([np.zeros(n, np.float32) for n in range(3, 9)])
    batch = jax.device_put(np.float32(2))
    for _ in range(200):
        state, loss = step(state, batch)
        if sys.argv[2] == "wait":  # And feeds a new batch.
            float(loss)
            batch = jax.device_put(np.float32(2))
    assert all((np.asarray(x) == 400).all() for x in state)
"""

# A replay makes no launches. So this refuses none unless some 30 of the 200 steps are not replays.
FLAGS = "--platform=rocm-sim --inject=launch:200"


@pytest.mark.parametrize("donation", ["donate", "keep"])
@pytest.mark.parametrize("pace", ["wait", "run_ahead"])
def test_results_that_feed_the_next_call_are_replayed(python, donation, pace):
    python(LOOP, donation, pace, flags=FLAGS)


def test_the_same_loop_makes_too_many_launches_without_graphs(python):
    failed = python(LOOP, "keep", "wait", flags=f"{FLAGS} --use_graphs=false", status=1)
    assert "too many resources" in failed.stderr
