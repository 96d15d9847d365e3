"""Neural networks, written once for JAX and for PyTorch, so that all sides do the same arithmetic.

Each takes a random generator and returns a function and its arguments. The function's first
argument is `ops`: the operations of one framework, each by the fastest call that it has.
"""

import numpy as np

HEAD_WIDTH = 64


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def dense(rng, *shape):
    """Weights whose last dimension is the output's, scaled so that activations keep their size."""
    return normal(rng, *shape) / np.float32(np.sqrt(np.prod(shape[:-1])))


def transformer_weights(rng, depth, width):
    def layer():
        square = {name: dense(rng, width, width) for name in ("query", "key", "value", "merge")}
        return square | {
            "widen": dense(rng, width, 4 * width),
            "shift": normal(rng, 4 * width) / 10,
            "narrow": dense(rng, 4 * width, width),
        }

    return [layer() for _ in range(depth)]


def transformer(ops, layers, x, causal=False, caches=None):
    """x is [batch, tokens, width]. A layer's cache holds the keys and values of earlier tokens."""
    for number, layer in enumerate(layers):
        normed = ops.layer_norm(x)
        query, key, value = (
            ops.split_heads(normed @ layer[name], HEAD_WIDTH) for name in ("query", "key", "value")
        )
        if caches is not None:
            key = ops.append_tokens(caches[number][0], key)
            value = ops.append_tokens(caches[number][1], value)
        x = x + ops.attention(query, key, value, causal) @ layer["merge"]
        x = x + ops.gelu(ops.layer_norm(x) @ layer["widen"] + layer["shift"]) @ layer["narrow"]
    return x


def vision_transformer(rng):
    """Classifies 4 images of 196 patches."""

    def classify(ops, weights, patches):
        x = transformer(ops, weights["layers"], patches @ weights["embed"] + weights["position"])
        return ops.layer_norm(x).mean(1) @ weights["classes"]

    weights = {
        "embed": dense(rng, 768, 384),
        "position": normal(rng, 196, 384),
        "layers": transformer_weights(rng, depth=3, width=384),
        "classes": dense(rng, 384, 1000),
    }
    return classify, (weights, normal(rng, 4, 196, 768))


def language_model_prompt(rng):
    """Reads a prompt of 1,536 tokens."""

    def read(ops, layers, x):
        return transformer(ops, layers, x, causal=True)

    return read, (transformer_weights(rng, depth=2, width=384), normal(rng, 1, 1536, 384))


def language_model_token(rng):
    """Writes one token after 255 others. The weights take 270 MiB in f32."""
    depth, width = 10, 768

    def write(ops, state, x):
        return transformer(ops, state["layers"], x, caches=state["caches"])

    def cache():
        return normal(rng, 1, width // HEAD_WIDTH, 255, HEAD_WIDTH)

    state = {
        "layers": transformer_weights(rng, depth, width),
        "caches": [[cache(), cache()] for _ in range(depth)],
    }
    return write, (state, normal(rng, 1, 1, width))


def language_model_loss(rng):
    """A loss over 2 sequences of 1,280 tokens."""

    def loss(ops, layers, x):
        predicted = transformer(ops, layers, x, causal=True)
        return ((predicted[:, :-1] - x[:, 1:]) ** 2).mean()

    return loss, (transformer_weights(rng, depth=2, width=128), normal(rng, 2, 1280, 128))


def residual_network(rng, activation="relu"):
    """Classifies 8 images of 64 x 64 pixels, with three stages that each halve the image."""

    def classify(ops, weights, images):
        x, activate = ops.from_channels_last(images), getattr(ops, activation)
        for down, first, second in weights["stages"]:
            x = activate(ops.convolve(x, down, stride=2))
            x = activate(x + ops.convolve(activate(ops.convolve(x, first)), second))
        return ops.mean_of_pixels(x) @ weights["classes"]

    stages = [
        [dense(rng, 3, 3, inputs, channels) for inputs in (before, channels, channels)]
        for before, channels in ((3, 64), (64, 128), (128, 256))
    ]
    return classify, ({"stages": stages, "classes": dense(rng, 256, 10)}, normal(rng, 8, 64, 64, 3))


def residual_network_loss(rng):
    """The slope of ReLU jumps at zero, so one rounding could part the sides' gradients."""
    classify, arguments = residual_network(rng, activation="gelu")
    return lambda ops, weights, images: (classify(ops, weights, images) ** 2).mean(), arguments


# These return their function's value.
INFERENCE = {
    make.__name__: make
    for make in (vision_transformer, language_model_prompt, language_model_token, residual_network)
}
# These return their function's gradient with respect to the weights.
TRAINING = {
    "language_model_train": language_model_loss,
    "residual_network_train": residual_network_loss,
}
