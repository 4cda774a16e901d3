"""The operators in plain numpy and double precision, sharing nothing with the tool."""

import itertools

import numpy as np


def sample(image, y, x, border="zero"):
    """image [C, H, W] at coordinates of any shape S gives [C, *S]."""
    _, height, width = image.shape
    keep = (y >= 0) & (y < height) & (x >= 0) & (x < width) if border == "clamp_inside" else 1
    if border != "zero":
        y, x = np.clip(y, 0, height - 1), np.clip(x, 0, width - 1)
    total = 0
    for row, column in itertools.product(*((np.floor(v), np.floor(v) + 1) for v in (y, x))):
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        pixels = image[:, (row * inside).astype(int), (column * inside).astype(int)]
        total = total + pixels * inside * (1 - abs(y - row)) * (1 - abs(x - column))
    return total * keep


def convolution(
    x, offset, weight, mask=None, bias=None, *, strides, pads, dilations, border="zero"
):
    (batch, channels, *_), (outputs, depth, *kernel) = x.shape, weight.shape
    offset = offset.astype(float).reshape(batch, -1, *kernel, 2, *offset.shape[2:])
    mask = np.ones_like(offset[:, :, :, :, 0]) if mask is None else mask
    mask = mask.reshape(offset[:, :, :, :, 0].shape)
    rows, columns = np.indices(offset.shape[-2:])
    samples = np.zeros((batch, channels, *kernel, *rows.shape))
    step = channels // offset.shape[1]
    for n, g, i, j in np.ndindex(offset.shape[:4]):
        part = slice(g * step, (g + 1) * step)
        y_ = rows * strides[0] - pads[0] + i * dilations[0] + offset[n, g, i, j, 0]
        x_ = columns * strides[1] - pads[1] + j * dilations[1] + offset[n, g, i, j, 1]
        samples[n, part, i, j] = mask[n, g, i, j] * sample(x[n, part], y_, x_, border)
    groups = channels // depth
    samples = samples.reshape(batch, groups, -1, *rows.shape)
    y = np.einsum("ngkhw,gok->ngohw", samples, weight.reshape(groups, outputs // groups, -1))
    return y.reshape(batch, outputs, *rows.shape) + (0 if bias is None else bias[:, None, None])


def convolution_of_any_rank(x, weight, offset, bias=0, mask=None, *, strides, pads, dilations):
    """With the zero border, where a sample weights each voxel by a tent along each axis."""
    (batch, channels, *extent), (outputs, depth, *kernel) = x.shape, weight.shape
    rank, plane = len(extent), offset.shape[2:]
    offset = offset.reshape(batch, -1, np.prod(kernel), rank, np.prod(plane))
    shares = 1 if mask is None else mask.reshape(offset[:, :, :, 0].shape)[..., None]
    for axis in range(rank):
        point, pixel, voxel = (np.indices(shape)[axis].ravel() for shape in (kernel, plane, extent))
        at = pixel * strides[axis] - pads[axis] + point[:, None] * dilations[axis]
        shares = shares * (1 - abs((at + offset[:, :, :, axis])[..., None] - voxel)).clip(0)
    voxels = x.reshape(batch, offset.shape[1], -1, np.prod(extent))
    samples = np.einsum("ngkpv,ngcv->ngckp", shares, voxels)
    groups = channels // depth
    samples = samples.reshape(batch, groups, -1, np.prod(plane))
    y = np.einsum("ngkp,gok->ngop", samples, weight.reshape(groups, outputs // groups, -1))
    return y.reshape(batch, outputs, *plane) + np.reshape(bias, [-1, *[1] * rank])


def dcnv3(x, offset, mask, *, kernel, stride, pad, dilation, scale=1.0, remove_center=False):
    points = [(i, j) for j in range(kernel[1]) for i in range(kernel[0])]
    if remove_center:
        points.remove((kernel[0] // 2, kernel[1] // 2))
    offset = offset.astype(float).reshape(*offset.shape[:3], -1, len(points), 2)
    mask = mask.reshape(offset.shape[:-1])
    x = x.reshape(*x.shape[:3], mask.shape[3], -1)
    y = np.zeros((*mask.shape[:4], x.shape[-1]))
    pixels = np.indices(mask.shape[1:3])
    for n, g, p in np.ndindex(len(x), *mask.shape[3:]):
        where = []
        for axis in (0, 1):
            centre = dilation[axis] * (kernel[axis] - 1) // 2
            moved = points[p][axis] * dilation[axis] - centre + offset[n, :, :, g, p, 1 - axis]
            where.append(pixels[axis] * stride[axis] - pad[axis] + centre + scale * moved)
        samples = sample(x[n, :, :, g].transpose(2, 0, 1), *where)
        y[n, :, :, g] += (samples * mask[n, :, :, g, p]).transpose(1, 2, 0)
    return y.reshape(*y.shape[:3], -1)


def attention(value, levels, locations, weights):
    batch, queries, heads = weights.shape[:3]
    y = np.zeros((batch, queries, heads, value.shape[-1]))
    starts = np.cumsum([0, *(h * w for h, w in levels)])
    for n, m, level in np.ndindex(batch, heads, len(levels)):
        height, width = levels[level]
        image = value[n, starts[level] : starts[level + 1], m].T.reshape(-1, height, width)
        u, v = locations[n, :, m, level].astype(float).transpose(2, 0, 1)
        samples = sample(image, v * height - 0.5, u * width - 0.5)
        y[n, :, m] += (samples * weights[n, :, m, level]).sum(-1).T
    return y.reshape(batch, queries, -1)


def sigmoid(x):
    return 1 / (1 + np.exp(-x.astype(float)))


def softmax(x):
    return np.exp(x.astype(float)) / np.exp(x.astype(float)).sum(-1, keepdims=True)
