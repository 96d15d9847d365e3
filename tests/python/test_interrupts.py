"""Ctrl-C cancels a loop, loses no step that was about to end, and leaves the process usable."""

import textwrap

import pytest

PRELUDE = """
import os, signal, threading, time
import jax, jax.numpy as jnp, numpy as np
from jax import lax

signal.signal(signal.SIGINT, signal.default_int_handler)

def press_soon():
    threading.Timer(0.7, os.kill, (os.getpid(), signal.SIGINT)).start()

@jax.jit
def spin(x, bound):  # It never ends if the bound is over 1.
    return lax.while_loop(lambda x: x[0] < bound, jnp.sin, x)

x = jnp.ones(8)
"""


@pytest.fixture
def run(python):
    def run_after_prelude(script, **options):
        return python(PRELUDE + textwrap.dedent(script), platforms="hilo,cpu", **options)

    return run_after_prelude


@pytest.mark.parametrize("flags", ["", "--platform=rocm-sim", "--detect_nan=fail"])
def test_a_loop_is_cancelled(run, flags):
    script = """
        spin = spin.lower(x, 0).compile()
        for wait, quick_runs in ((jax.block_until_ready, 0), (np.asarray, 0), (np.asarray, 3)):
            for _ in range(quick_runs):
                spin(x, 0).block_until_ready()  # So that it may take the caller's thread.
            signal.signal(signal.SIGINT, signal.default_int_handler)  # As a notebook does.
            try:
                press_soon()
                wait(spin(x, 2))
            except KeyboardInterrupt:
                print((x + 1).sum())
    """
    assert run(script, flags=flags).stdout == "16.0\n" * 3


def test_the_results_of_a_cancelled_run_say_so(run):
    script = """
        result = spin(x, 2)
        try:
            press_soon()
            time.sleep(60)
        except KeyboardInterrupt:
            np.asarray(result)
    """
    assert "JaxRuntimeError: CANCELLED" in run(script, status=1).stderr


def test_a_loop_with_callbacks_is_cancelled(run):
    script = """
        def body(x):
            jax.debug.callback(lambda: time.sleep(0.01), ordered=True)
            return jnp.sin(x)

        loop = jax.jit(lambda x: lax.while_loop(lambda x: x[0] < 2, body, x)).lower(x).compile()
        try:
            press_soon()
            loop(x)
        except KeyboardInterrupt:
            jax.jit(lambda: jax.debug.print("alive", ordered=True))()
        jax.effects_barrier()
    """
    assert run(script).stdout == "alive\n"


def test_steps_that_are_under_way_keep_the_weights(run):
    script = """
        step = jax.jit(lambda w: lax.fori_loop(0, 300, lambda _, w: w + 1, w), donate_argnums=0)
        weights = step(jnp.zeros(1 << 16)).block_until_ready()
        try:
            for _ in range(30):
                weights = step(weights)
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(60)
        except KeyboardInterrupt:
            print(weights[0])
    """
    assert run(script).stdout == "9300.0\n"


def test_a_handler_of_the_user_cancels_nothing(run):
    script = """
        signal.signal(signal.SIGINT, lambda *_: None)

        def press():
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.05)

        def body(_, x):
            jax.debug.callback(press)
            return x + 1

        print(jax.jit(lambda x: lax.fori_loop(0, 4, body, x))(x)[0])
    """
    assert run(script).stdout == "5.0\n"


def test_the_process_ends_while_a_loop_runs(run):
    assert run("spin(x, 2)\nprint('done')").stdout == "done\n"
