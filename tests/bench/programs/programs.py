"""The whole JAX programs that race.py times.

Each takes a random generator and returns a function and its arguments. A program whose name ends
in _f64 runs with 64-bit types.
"""

from functools import partial

import jax
import jax.numpy as jnp
import networks
import numpy as np
from jax import lax
from networks import dense, normal

PROGRAMS = {}  # By name: the class, the maker, and the relative error that its results may have.


def program(kind, tolerance):
    def register(make):
        PROGRAMS[make.__name__] = (kind, make, tolerance)
        return make

    return register


class JaxOps:
    """Heads are [batch, token, head, feature], and images [batch, y, x, channel]."""

    relu = staticmethod(jax.nn.relu)
    gelu = staticmethod(partial(jax.nn.gelu, approximate=False))
    layer_norm = staticmethod(partial(jax.nn.standardize, epsilon=1e-5))

    @staticmethod
    def split_heads(x, width):
        return x.reshape(*x.shape[:2], -1, width)

    @staticmethod
    def append_tokens(cache, heads):
        return jnp.concatenate([cache.swapaxes(1, 2), heads], 1)

    @staticmethod
    def attention(query, key, value, causal):
        heads = jax.nn.dot_product_attention(query, key, value, is_causal=causal)
        return heads.reshape(*heads.shape[:2], -1)

    @staticmethod
    def from_channels_last(images):
        return images

    @staticmethod
    def convolve(x, kernel, stride=1):
        layouts = ("NHWC", "HWIO", "NHWC")
        padding = [(1, 1), (1, 1)]
        return lax.conv_general_dilated(x, kernel, (stride, stride), padding, None, None, layouts)

    @staticmethod
    def mean_of_pixels(x):
        return x.mean((1, 2))


def inference(make, rng):
    function, arguments = make(rng)
    return partial(function, JaxOps), arguments


def training(make, rng):
    loss, arguments = inference(make, rng)
    return jax.grad(loss), arguments


for name, make in networks.INFERENCE.items():
    PROGRAMS[name] = ("network", partial(inference, make), 1e-4)
for name, make in networks.TRAINING.items():
    PROGRAMS[name] = ("network", partial(training, make), 1e-3)


@program("network", 5e-2)
def language_model_token_bf16(rng):
    function, arguments = inference(networks.language_model_token, rng)
    return function, jax.tree.map(lambda array: array.astype(jnp.bfloat16), arguments)


@program("network", 1e-4)
def mixture_of_experts(rng):
    """Routes each of 1,024 tokens to one of 8 experts."""

    def route(router, widen, narrow, tokens):
        choice = jnp.argmax(tokens @ router, -1)
        order, counts = jnp.argsort(choice), jnp.bincount(choice, length=8)
        hidden = jax.nn.relu(lax.ragged_dot(tokens[order], widen, counts))
        return tokens.at[order].add(lax.ragged_dot(hidden, narrow, counts))

    experts = normal(rng, 8, 256, 512) / 16, normal(rng, 8, 512, 256) / 22
    return route, (dense(rng, 256, 8), *experts, normal(rng, 1024, 256))


@program("linalg", 1e-8)
def kriging_f64(rng):
    """The mean and the variance of a field at 256 places, from its values at 900."""

    def covariance(a, b):
        distance = jnp.sqrt(((a[:, None] - b[None]) ** 2).sum(-1))
        return (1 + distance) * jnp.exp(-distance)

    def predict(known, values, wanted):
        lower = jnp.linalg.cholesky(covariance(known, known) + 0.01 * jnp.eye(len(known)))
        whiten = partial(jax.scipy.linalg.solve_triangular, lower, lower=True)
        cross = whiten(covariance(known, wanted))
        return whiten(values) @ cross, 1 - (cross**2).sum(0)

    return predict, (rng.uniform(0, 9, (900, 2)), rng.normal(size=900), rng.uniform(0, 9, (256, 2)))


@program("linalg", 1e-3)
def logistic_regression_newton(rng):
    def fit(features, labels):
        def newton(_, w):
            chance = jax.nn.sigmoid(features @ w)
            hessian = features.T * (chance * (1 - chance)) @ features + jnp.eye(len(w))
            return w - jnp.linalg.solve(hessian, (chance - labels) @ features + w)

        return lax.fori_loop(0, 5, newton, jnp.zeros(features.shape[1]))

    return fit, (normal(rng, 4000, 200), (rng.random(4000) < 0.5).astype(np.float32))


@program("linalg", 1e-3)
def spectral_filter(rng):
    """Smooths a signal on a graph, in the eigenvectors of the graph's Laplacian."""

    def smooth(points, signal):
        weights = jnp.exp(-((points[:, None] - points[None]) ** 2).sum(-1))
        frequencies, modes = jnp.linalg.eigh(jnp.diag(weights.sum(0)) - weights)
        return modes @ (signal @ modes / (1 + frequencies))

    return smooth, (normal(rng, 320, 3), normal(rng, 320))


@program("linalg", 1e-3)
def matrix_completion(rng):
    """Fills in a matrix by shrinking its singular values."""

    def complete(ratings, seen):
        def shrink(_, guess):
            u, s, vh = jnp.linalg.svd(jnp.where(seen, ratings, guess), full_matrices=False)
            return (u * jax.nn.relu(s - 5)) @ vh

        return lax.fori_loop(0, 4, shrink, jnp.zeros_like(ratings))

    return complete, (normal(rng, 300, 6) @ normal(rng, 6, 100), rng.random((300, 100)) < 0.5)


@program("linalg", 1e-8)
def stiff_reactions_f64(rng):
    """Linearly implicit Euler steps of 64 reactors with three species."""

    def integrate(rates):
        def slope(y):
            flow = rates * jnp.stack([y[0], y[1] * y[1], y[1] * y[2]])
            return jnp.stack([flow[2] - flow[0], flow[0] - flow[1] - flow[2], flow[1]])

        def advance(_, y):
            return y + jnp.linalg.solve(1000 * jnp.eye(3) - jax.jacfwd(slope)(y), slope(y))

        return lax.fori_loop(0, 500, advance, jnp.array([1.0, 0, 0]))

    return jax.vmap(integrate), (rng.uniform(0.5, 2, (64, 3)) * [0.04, 3e7, 1e4],)


@program("science", 1e-4)
def wave_packet(rng):
    """Schrödinger's equation on a grid of 192 x 192, by split steps."""

    def evolve(wave, potential):
        k = jnp.fft.fftfreq(len(wave)) ** 2
        drift, kick = jnp.exp(-2j * (k[:, None] + k)), jnp.exp(-0.1j * potential)

        def step(_, wave):
            return jnp.fft.ifft2(drift * jnp.fft.fft2(kick * wave))

        return abs(lax.fori_loop(0, 20, step, wave)) ** 2

    return evolve, (normal(rng, 192, 192).astype(np.complex64), normal(rng, 192, 192))


@program("science", 1e-4)
def reverberation(rng):
    """Convolves 16 recordings with a room's echo, by real transforms of 48,000 points."""

    def reverberate(sound, echo):
        return jnp.fft.irfft(jnp.fft.rfft(sound, 48000) * jnp.fft.rfft(echo, 48000))

    return reverberate, (normal(rng, 16, 40000), normal(rng, 8000))


@program("science", 1e-3)
def star_cluster(rng):
    """Leapfrog steps of 1,500 stars, with forces from the gradient of the energy."""

    def orbit(places, speeds, masses):
        def energy(places):
            squared = ((places[:, None] - places[None]) ** 2).sum(-1)
            return -0.5 * (masses[:, None] * masses * lax.rsqrt(squared + 0.05)).sum()

        def leap(_, state):
            places = state[0] + 0.005 * state[1]
            speeds = state[1] - 0.01 * jax.grad(energy)(places) / masses[:, None]
            return places + 0.005 * speeds, speeds

        return lax.fori_loop(0, 3, leap, (places, speeds))

    masses = rng.uniform(1e-4, 1e-3, 1500).astype(np.float32)
    return orbit, (normal(rng, 1500, 3), normal(rng, 1500, 3), masses)


@program("science", 1e-3)
def langevin_chains(rng):
    """Eight chains that sample the coefficients of a Poisson regression."""

    def sample(features, counts, seed):
        def log_density(w):
            log_rate = features @ w
            return (counts * log_rate - jnp.exp(log_rate)).sum() - (w**2).sum() / 2

        def move(w, key):
            w = w + 1e-4 * jax.grad(log_density)(w) + 0.014 * jax.random.normal(key, w.shape)
            return w, w

        return lax.scan(move, jnp.zeros(12), jax.random.split(jax.random.key(seed), 600))[1]

    data = normal(rng, 500, 12) / 4, rng.poisson(2, 500).astype(np.float32)
    return jax.vmap(sample, (None, None, 0)), (*data, np.arange(8))


@program("science", 1e-3)
def oscillator_ensemble(rng):
    """Runge-Kutta steps of 2,048 driven oscillators, and the gradient of their final energy."""

    def final_energy(damping, state):
        def slope(t, y):
            return jnp.stack([y[1], jnp.cos(t) - damping * y[1] - jnp.sin(y[0])])

        def advance(y, t):
            half = y + 0.025 * slope(t, y)
            return y + 0.05 * slope(t + 0.025, half), None

        return (lax.scan(advance, state, jnp.arange(200) * 0.05)[0] ** 2).sum()

    damping = rng.uniform(0.5, 1, 2048).astype(np.float32)
    return jax.vmap(jax.value_and_grad(final_energy)), (damping, normal(rng, 2048, 2) / 2)


@program("science", 1e-3)
def seismic_inversion(rng):
    """The gradient of a receiver's signal with respect to the speed of waves in the ground."""

    def misfit(speed, source):
        def advance(waves, pulse):
            now, before = waves
            around = sum(jnp.roll(now, shift, axis) for shift in (1, -1) for axis in (0, 1))
            after = (2 * now - before + speed * (around - 4 * now)).at[8, 64].add(pulse)
            return (after, now), after[8]

        return (lax.scan(advance, (jnp.zeros_like(speed),) * 2, source)[1] ** 2).sum()

    speed = rng.uniform(0.2, 0.4, (128, 128)).astype(np.float32)
    return jax.grad(misfit), (speed, np.sin(np.arange(200, dtype=np.float32) / 4))
