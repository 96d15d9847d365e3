"""--detect_nan where each operation of JAX's library is a program of its own."""

import textwrap

import pytest

PRELUDE = """
import jax, jax.numpy as jnp, numpy as np
from jax import lax

def raised(action):
    try:
        action()
    except (ValueError, jax.errors.JaxRuntimeError) as error:
        return str(error)
    raise AssertionError("nothing was raised")

x = jnp.array([-1.0, 4.0])
"""


@pytest.fixture
def check(python):
    def run(script, flags="--detect_nan=fail"):
        return python(PRELUDE + textwrap.dedent(script), flags=flags)

    return run


def test_a_nan_that_is_selected_away_raises_nothing(check):
    script = """
        from jax.scipy import special, stats

        print(jnp.where(x > 0, jnp.sqrt(x), 0), jnp.isnan(jnp.log(x)))
        for clean in (
            special.logsumexp(x, b=jnp.abs(x)),
            stats.expon.ppf(0.5),
            jax.grad(lambda x: jnp.nansum(jnp.log(lax.stop_gradient(x))) * x[0])(x),
            jax.jit(jnp.nan_to_num)(jnp.log(x)),
        ):
            assert np.isfinite(clean).all()
        with jax.disable_jit():
            print(jnp.var(x), jnp.median(x))
    """
    assert check(script).stdout == "[0. 2.] [ True False]\n6.25 1.5\n"


def test_a_nan_is_raised_where_it_reaches_the_user(check):
    script = """
        import sys

        jnp.sqrt(jnp.abs(x))  # The program has the line of this call.
        harmless = jnp.log(x)
        harmful, line = jnp.sqrt(x), sys._getframe().f_lineno
        chosen = jnp.where(x > 0, harmless, jnp.tanh(harmful) + 1)
        for reach in (
            lambda: np.asarray(chosen),
            lambda: float(chosen.sum()),
            lambda: jax.device_put(chosen, may_alias=False).block_until_ready(),
            lambda: jax.jit(lambda y: y * 2)(chosen),
        ):
            message = raised(reach)
            assert "sqrt(-1)" in message and f"script.py:{line}" in message, message
        print(chosen[1])
    """
    assert check(script).stdout.startswith("1.386")


def test_a_nan_that_the_library_means_names_its_function(check):
    script = """
        negative_sum = jax.scipy.special.logsumexp(x, b=-jnp.ones(2))
        assert "in the call of logsumexp at" in raised(negative_sum.tolist)
    """
    check(script)


def test_each_result_has_its_own_origin(check):
    script = """
        def step(carry, x):
            return carry, (jnp.log(x), x, jnp.sqrt(x))

        logs, same, roots = lax.scan(step, 0, x)[1]
        assert "log(-1)" in raised(logs.tolist) and "sqrt(-1)" in raised(roots.tolist)
        print(same)
    """
    assert check(script).stdout == "[-1.  4.]\n"


def test_a_jit_of_the_user_raises_at_the_call(check):
    script = """
        own = [jax.jit(f) for f in (lambda x: jnp.log(x), jnp.log, lax.log, jax.vmap(jnp.log))]
        for function in (*own, own[0].lower(x).compile()):
            function(jnp.abs(x))
            assert "log(-1)" in raised(lambda: function(x))
    """
    check(script)


def test_an_infinity_travels_too(check):
    script = """
        infinite = 1 / (x + 1)
        print(jnp.exp(-infinite)[0])
        assert "divide(1, 0)" in raised(infinite.tolist)
        assert "divide(1, 0)" in raised(((infinite - infinite) + 1).tolist)
    """
    assert check(script, "--detect_inf=fail").stdout == "0.0\n"


def test_the_evidence_is_bounded_and_given_back(check):
    script = """
        def in_use():
            return jax.devices()[0].memory_stats()["bytes_in_use"]

        large = jnp.full(1 << 18, -1.0)
        jnp.flip(jnp.log(large))
        before = in_use()
        y = jnp.log(large)
        for _ in range(12):
            y = jnp.flip(y)
            assert in_use() - before <= 5 * large.nbytes
        assert "log(-1)" in raised(y.tolist)
        assert in_use() - before == y.nbytes
        del y
        assert in_use() == before
    """
    check(script)
