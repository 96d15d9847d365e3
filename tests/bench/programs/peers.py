"""Runs networks.py on PyTorch, and on ONNX Runtime from PyTorch's export."""

import io

import networks
import torch
from torch.nn import functional
from torch.utils._pytree import tree_leaves, tree_map


class TorchOps:
    """Heads are [batch, head, token, feature], and images [batch, channel, y, x]."""

    relu = staticmethod(functional.relu)
    gelu = staticmethod(functional.gelu)

    @staticmethod
    def layer_norm(x):
        return functional.layer_norm(x, (int(x.shape[-1]),))

    @staticmethod
    def split_heads(x, width):
        return x.reshape(*x.shape[:2], -1, width).transpose(1, 2)

    @staticmethod
    def append_tokens(cache, heads):
        return torch.cat([cache, heads], 2)

    @staticmethod
    def attention(query, key, value, causal):
        heads = functional.scaled_dot_product_attention(query, key, value, is_causal=causal)
        return heads.transpose(1, 2).flatten(2)

    @staticmethod
    def from_channels_last(images):
        return images.permute(0, 3, 1, 2)

    @staticmethod
    def convolve(x, kernel, stride=1):
        return functional.conv2d(x, kernel.permute(3, 2, 0, 1), stride=stride, padding=1)

    @staticmethod
    def mean_of_pixels(x):
        return x.mean((2, 3))


def to_torch(weights):
    """Weights lie in memory as in `nn.Linear`, or in `nn.Conv2d` with the channels last."""
    tensor = torch.from_numpy(weights)
    if weights.ndim == 2 or weights.shape[:2] == (3, 3):
        return tensor.movedim(-1, 0).contiguous().movedim(0, -1)
    return tensor


def with_sorted_keys(tree):
    """JAX lists the leaves of a dictionary by their keys."""
    if isinstance(tree, dict):
        return {key: with_sorted_keys(tree[key]) for key in sorted(tree)}
    return [with_sorted_keys(each) for each in tree] if isinstance(tree, list) else tree


def on_pytorch(name, rng, threads):
    """Returns a function that runs the network once, and gives a list of arrays."""
    torch.set_num_threads(threads)
    function, (weights, x) = (networks.INFERENCE | networks.TRAINING)[name](rng)
    weights, x = tree_map(to_torch, with_sorted_keys(weights)), torch.from_numpy(x)
    if name in networks.INFERENCE:
        return torch.inference_mode()(lambda: [function(TorchOps, weights, x)])
    leaves = [leaf.requires_grad_() for leaf in tree_leaves(weights)]
    return lambda: torch.autograd.grad(function(TorchOps, weights, x), leaves)


def on_onnxruntime(name, rng, threads):
    """The weights are constants of the graph, so ONNX Runtime packs them before it is timed."""
    import onnxruntime

    function, (weights, x) = networks.INFERENCE[name](rng)
    weights = tree_map(to_torch, weights)

    class Network(torch.nn.Module):
        def forward(self, x):
            return function(TorchOps, weights, x)

    exported = io.BytesIO()
    torch.onnx.export(Network(), (torch.from_numpy(x),), exported, input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(exported.getvalue(), options)
    return lambda: session.run(None, {"x": x})
