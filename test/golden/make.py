"""Writes the golden files beside this script, with torchvision and PyTorch in float64.

Run it with an interpreter that has torch and torchvision. Inputs are multiples of 1/256, so that
they and the coordinates made from them are exact in half and in float.
"""

from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import grid_sample
from torchvision.ops import deform_conv2d


def values(*shape, limit=1.0):
    return torch.round((torch.rand(shape, dtype=torch.float64) * 2 - 1) * limit * 256) / 256


def out_size(size, kernel, stride, pad, dilation):
    return (size + 2 * pad - dilation * (kernel - 1) - 1) // stride + 1


def conv(shape, outputs, kernel, stride, pad, dilation, groups, offset_groups, modulated=True):
    n, c, *size = shape
    out = [out_size(*axis) for axis in zip(size, kernel, stride, pad, dilation, strict=True)]
    points = offset_groups * kernel[0] * kernel[1]
    case = {
        "x": values(*shape),
        "offset": values(n, 2 * points, *out, limit=3),
        "weight": values(outputs, c // groups, *kernel),
    }
    if modulated:
        case |= {"mask": values(n, points, *out, limit=2), "bias": values(outputs)}
    case["y"] = deform_conv2d(
        *(case.get(name) for name in ("x", "offset", "weight", "bias")),
        stride,
        pad,
        dilation,
        case.get("mask"),
    )
    return case | {"ints": [*kernel, *stride, *pad, *dilation, groups, offset_groups]}


def sample(align_corners, clamp):
    x, grid = values(2, 5, 4, 7), values(2, 3, 6, 2, limit=1.5)
    y = grid_sample(x, grid, "bilinear", "border" if clamp else "zeros", align_corners)
    return {"x": x, "grid": grid, "y": y, "ints": [align_corners, clamp]}


def weighted_samples(x, where, weights):
    """x is [N, H, W, G, D]; where is [N, Q, G, P, 2], with 0 and 1 the edges. Gives [N, Q, G*D]."""
    maps = x.permute(0, 3, 4, 1, 2).flatten(0, 1)
    samples = grid_sample(maps, 2 * where.transpose(1, 2).flatten(0, 1) - 1, align_corners=False)
    samples = samples.unflatten(0, (len(x), -1))
    return torch.einsum("ngdqp,nqgp->nqgd", samples, weights).flatten(2)


def v3(size, kernel, stride, pad, dilation, groups, depth, scale, remove_center, softmax):
    axes = list(zip(size, kernel, stride, pad, dilation, strict=True))
    out = [out_size(*axis) for axis in axes]
    centre = [d * (k - 1) // 2 for _, k, _, _, d in axes]
    cells = [
        (j * dilation[1] - centre[1], i * dilation[0] - centre[0])
        for j in range(kernel[1])
        for i in range(kernel[0])
        if not remove_center or (i, j) != (kernel[0] // 2, kernel[1] // 2)
    ]
    ys, xs = (torch.arange(out[a]) * stride[a] - pad[a] + centre[a] for a in (0, 1))
    base = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1)[:, :, None, None]
    x = values(2, *size, groups, depth)
    offset = values(2, *out, groups, len(cells), 2, limit=3)
    mask = values(2, *out, groups, len(cells), limit=2)
    where = (base + scale * (torch.tensor(cells) + offset) + 0.5) / torch.tensor(size[::-1])
    weights = mask.softmax(-1) if softmax else mask
    y = weighted_samples(x, where.flatten(1, 2), weights.flatten(1, 2)).unflatten(1, out)
    packed = torch.cat([offset.flatten(4), mask], -1).flatten(3)
    fillers = torch.full((2, *out, -packed.shape[-1] % 8), torch.nan)
    return {
        "x": x.flatten(3),
        "offset": offset.flatten(3),
        "mask": mask.flatten(3),
        "offset_mask": torch.cat([packed, fillers], -1),
        "y": y,
        "offset_scale": torch.tensor(scale),
        "ints": [*kernel, *stride, *pad, *dilation, groups, depth, remove_center, softmax],
    }


def attention(levels, heads, depth, softmax):
    """Each level is (h, w, points)."""
    tokens, points = [h * w for h, w, _ in levels], [p for *_, p in levels]
    value = values(2, sum(tokens), heads, depth)
    where = values(2, 5, heads, sum(points), 2, limit=0.75) + 0.5
    weights = values(2, 5, heads, sum(points), limit=2)
    per_level = zip(
        levels,
        value.split(tokens, 1),
        where.split(points, 3),
        (weights.softmax(-1) if softmax else weights).split(points, 3),
        strict=True,
    )
    y = sum(weighted_samples(v.unflatten(1, level[:2]), *rest) for level, v, *rest in per_level)
    return {
        "x": value.flatten(2),
        "locations": where.flatten(2),
        "weights": weights.flatten(2),
        "y": y,
        "ints": [heads, softmax, *np.ravel(levels)],
    }


def save(name, **cases):
    arrays = {
        f"{case}.{key}": np.asarray(array, np.int64 if key == "ints" else np.float32)
        for case, members in cases.items()
        for key, array in members.items()
    }
    np.savez_compressed(Path(__file__).with_name(name), **arrays)


torch.manual_seed(0)
one = (1, 1)
save(
    "conv.npz",
    plain=conv((1, 8, 6, 7), 9, (3, 3), one, one, one, 1, 1),
    v1=conv((2, 3, 5, 5), 4, (3, 3), one, (0, 0), one, 1, 1, modulated=False),
    uneven=conv((1, 5, 9, 8), 3, (2, 3), (2, 1), (1, 2), (1, 2), 1, 1),
    groups=conv((1, 12, 4, 5), 4, (3, 1), one, (1, 0), one, 2, 3),
    depthwise=conv((1, 10, 4, 4), 10, (3, 3), one, one, one, 10, 2),
)
save(
    "sample.npz",
    zeros=sample(False, False),
    zeros_aligned=sample(True, False),
    border=sample(False, True),
    border_aligned=sample(True, True),
)
save(
    "dcn_v3.npz",
    plain=v3((4, 5), (3, 3), one, one, one, 2, 16, 1.0, False, False),
    uneven=v3((7, 6), (2, 3), (2, 1), (1, 2), (2, 1), 3, 3, 2.0, False, True),
    hollow=v3((4, 3), (3, 3), one, one, one, 1, 5, 0.5, True, False),
)
save(
    "attention.npz",
    even=attention([(6, 4, 4), (3, 2, 4)], 2, 16, False),
    uneven=attention([(4, 5, 3), (2, 3, 6), (1, 1, 2)], 3, 5, True),
)
