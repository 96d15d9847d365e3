"""Linear algebra through JAX. Hilo has an OpenBLAS of its own, with its own number of threads."""

import numpy as np

FACTOR_ALL = """
    import sys
    import jax, jax.numpy as jnp, numpy as np

    @jax.jit
    def factor_all(tall):
        square = tall.mT @ tall
        factor = jnp.linalg.cholesky(square)
        return (factor, jax.scipy.linalg.solve_triangular(factor, tall.mT, lower=True),
                jax.lax.linalg.lu(tall), jnp.linalg.qr(tall), jnp.linalg.eigh(square),
                jnp.linalg.svd(tall, full_matrices=False), jnp.linalg.eigvals(square))

    rng = np.random.default_rng(0)
    shapes = [(500, 210), (3, 171, 81), (101, 23, 11), (1001, 5, 3)]
    results = [factor_all(rng.standard_normal(shape, np.float32)) for shape in shapes]
    np.savez(sys.argv[1], *jax.tree.leaves(results))
"""


def test_bits_do_not_depend_on_any_number_of_threads(python, tmp_path, monkeypatch):
    for threads in (1, 2, 5):
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", str(threads))
        python(FACTOR_ALL, f"{threads}.npz", flags=f"--threads={threads}")
    alone = np.load(tmp_path / "1.npz")
    for shared in (np.load(tmp_path / "2.npz"), np.load(tmp_path / "5.npz")):
        for name in alone.files:
            assert np.isfinite(alone[name]).all()
            assert shared[name].tobytes() == alone[name].tobytes(), name


def test_the_threads_of_scipy_are_left_alone_and_its_library_is_the_one_copied(python):
    python(
        """
        import ctypes, re, threading
        from pathlib import Path
        import scipy.linalg

        # The pattern leaves out NumPy's. It is made global, as if the program were linked with it.
        maps = Path("/proc/self/maps")
        (path,) = set(re.findall(r"/\\S*/lib(?:scipy_openblas-|openblas)\\S*", maps.read_text()))
        openblas = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
        prefix = "scipy_" if "scipy_" in path else ""
        openblas[prefix + "openblas_set_num_threads"](3)
        get_threads = openblas[prefix + "openblas_get_num_threads"]
        is_per_thread = openblas[prefix + "openblas_get_parallel"]() == 2  # OpenMP

        fortran_runtimes = lambda: set(re.findall(r"/\\S*/libgfortran\\S*", maps.read_text()))
        of_scipy = fortran_runtimes()

        import jax.numpy as jnp, numpy as np

        seen, done = set(), threading.Event()

        def watch():
            while not done.wait(0.0005):
                seen.add(get_threads())

        watcher = threading.Thread(target=watch)
        watcher.start()
        a = np.random.default_rng(0).standard_normal((300, 300), np.float32)
        values = np.asarray(jnp.linalg.svdvals(a))
        done.set()
        watcher.join()
        np.testing.assert_allclose(values, scipy.linalg.svdvals(a), atol=1e-4)
        assert get_threads() == 3
        assert is_per_thread or seen == {3}, seen
        assert fortran_runtimes() == of_scipy  # Another OpenBLAS would have brought its own.
        """
    )


def test_small_matrices_agree_with_numpy_and_need_no_loop_over_pivots(python):
    python(
        """
        import jax, jax.numpy as jnp, numpy as np

        @jax.jit
        def small(a, b):
            q, r = jnp.linalg.qr(a)
            factor = jnp.linalg.cholesky(a @ a.mT)
            sign, _ = jnp.linalg.slogdet(a)
            return jnp.linalg.solve(a, b), jnp.linalg.inv(a), sign, q @ r, factor

        rng = np.random.default_rng(0)
        for shape in [(4, 4), (19, 32, 32)]:
            # The large entries lie off the diagonal, so that rows must be exchanged.
            a = rng.uniform(-1, 1, shape).astype("f") / shape[-1]
            a += 2 * np.eye(shape[-1])[::-1]
            b = rng.standard_normal((*shape[:-1], 2), "f")
            wanted = (np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.slogdet(a)[0], a,
                      np.linalg.cholesky(a @ a.swapaxes(-1, -2)))
            for got, want in zip(small(a, b), wanted):
                np.testing.assert_allclose(got, want, atol=1e-5)
            assert "stablehlo.while" not in small.lower(a, b).as_text()
        """
    )


def test_a_ragged_dot_and_its_gradient_reach_hilo_as_instructions(python):
    python(
        """
        import jax, numpy as np

        def loss(x, w, sizes, precision=None):
            return (jax.lax.ragged_dot(x, w, sizes, precision=precision) ** 2).sum()

        rng = np.random.default_rng(0)
        x, w = rng.standard_normal((50, 6), "f"), rng.standard_normal((4, 6, 5), "f")
        arguments = x, w, np.array([20, 0, 3, 22], "i")
        gradient = jax.jit(jax.grad(loss, (0, 1)), static_argnums=3)
        assert "dot_general" not in gradient.lower(*arguments).as_text()
        on_xla = jax.device_put(arguments, jax.devices("cpu")[0])
        for precision in (None, "highest", jax.lax.DotAlgorithmPreset.F32_F32_F32):
            for got, want in zip(gradient(*arguments, precision), gradient(*on_xla, precision)):
                np.testing.assert_allclose(got, want, atol=1e-3)
        """
    )
