"""The operators in NumPy and double precision, channels first."""

import itertools

import numpy as np


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


ACTIVATIONS = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, alpha=0.01: np.where(x < 0, alpha * x, x),
    "clip": lambda x, alpha=-np.inf, beta=np.inf: np.clip(x, alpha, beta),
    "sigmoid": sigmoid,
    "swish": lambda x, alpha=1: x * sigmoid(alpha * x),
    "hard_swish": lambda x, alpha=1 / 6, beta=0.5: x * np.clip(alpha * x + beta, 0, 1),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
}


def sample(maps, y, x, border):
    """Maps (n, g, d, h, w) at coordinates (n, g, ...), giving (n, g, d, ...)."""
    *outer, h, w = maps.shape
    inside = (y >= 0) & (y < h) & (x >= 0) & (x < w) if border == "clamp_inside" else 1
    if border != "zero":
        y, x = np.clip(y, 0, h - 1), np.clip(x, 0, w - 1)
    total = 0
    for row, column in itertools.product(np.floor([y, y + 1]), np.floor([x, x + 1])):
        weight = (1 - abs(y - row)) * (1 - abs(x - column)) * inside
        weight *= (row >= 0) & (row < h) & (column >= 0) & (column < w)
        index = (np.clip(row, 0, h - 1) * w + np.clip(column, 0, w - 1)).astype(int)
        pixels = np.take_along_axis(maps.reshape(*outer, -1), index.reshape(*outer[:2], 1, -1), 3)
        total = total + pixels.reshape(*outer, *y.shape[2:]) * weight[:, :, None]
    return total


def convolution(x, offset, mask, weights, bias, window, border):
    (n, channels, *_), (outputs, group_channels, kh, kw) = x.shape, weights.shape
    size = offset.shape[2:]
    offset = offset.reshape(n, -1, kh, kw, 2, *size)
    i, j, row, column = np.indices((kh, kw, *size))
    ys = row * window.strides[0] - window.pads[0] + i * window.dilations[0] + offset[:, :, :, :, 0]
    xs = column * window.strides[1] - window.pads[1] + j * window.dilations[1]
    xs = xs + offset[:, :, :, :, 1]
    samples = sample(x.reshape(n, offset.shape[1], -1, *x.shape[2:]), ys, xs, border)
    if mask is not None:
        samples *= mask.reshape(n, -1, 1, kh, kw, *size)
    groups = channels // group_channels
    samples = samples.reshape(n, groups, -1, size[0] * size[1])
    y = (weights.reshape(groups, outputs // groups, -1) @ samples).reshape(n, outputs, *size)
    return y if bias is None else y + bias[:, None, None]


def aggregation(x, offset, mask, window, scale, remove_center, border):
    """DCNv3, with offsets (n, groups, points, 2, ho, wo) and a mask (n, groups, points, ho, wo)."""
    kh, kw = window.kernel
    cells = [(i, j) for j in range(kw) for i in range(kh)]
    if remove_center:
        cells.remove((kh // 2, kw // 2))
    coordinates = []
    for axis, pixels in enumerate(np.indices(mask.shape[3:])):
        centre = window.dilations[axis] * (window.kernel[axis] - 1) // 2
        grid = np.array(cells)[:, axis, None, None] * window.dilations[axis] - centre
        start = pixels * window.strides[axis] - window.pads[axis] + centre
        coordinates.append(start + scale * (grid + offset[:, :, :, 1 - axis]))
    samples = sample(x.reshape(*mask.shape[:2], -1, *x.shape[2:]), *coordinates, border)
    return (samples * mask[:, :, None]).sum(3).reshape(*x.shape[:2], *mask.shape[3:])


def attention(value, sizes, points, locations, weights, border):
    """With the points of all levels joined: locations (n, q, m, p, 2), weights (n, q, m, p)."""
    n, _, heads, width = value.shape
    maps = np.split(value.transpose(0, 2, 3, 1), np.cumsum(np.prod(sizes, 1))[:-1], 3)
    places = np.split(locations.transpose(0, 2, 1, 3, 4), np.cumsum(points)[:-1], 3)
    samples = [
        sample(
            level.reshape(n, heads, width, h, w), p[..., 1] * h - 0.5, p[..., 0] * w - 0.5, border
        )
        for level, (h, w), p in zip(maps, sizes, places, strict=True)
    ]
    summed = np.einsum("nmdqp,nqmp->nqmd", np.concatenate(samples, 4), weights)
    return summed.reshape(n, -1, heads * width)
