"""Deformable layers with random tensors, as single nodes and as exporters decompose them."""

from dataclasses import dataclass

import numpy as np

from . import oracle
from .building import Graph


def output_plane(extent, kernel, strides, pads, dilations):
    return [
        (extent[a] + pads[a] + pads[a + 2] - dilations[a] * (kernel[a] - 1) - 1) // strides[a] + 1
        for a in (0, 1)
    ]


@dataclass
class Convolution:
    g: Graph
    kernel: tuple = (3, 3)
    strides: tuple = (1, 1)
    pads: tuple = (1, 1, 1, 1)
    dilations: tuple = (1, 1)
    group: int = 1
    offset_group: int = 1
    extent: tuple = (7, 9)
    batch: int = 2
    channels: int = 12

    def __post_init__(self):
        g, points = self.g, self.offset_group * self.kernel[0] * self.kernel[1]
        self.plane = output_plane(self.extent, self.kernel, self.strides, self.pads, self.dilations)
        self.arrays = {
            "x": g.noise(self.batch, self.channels, *self.extent),
            "offset": g.noise(self.batch, 2 * points, *self.plane, scale=2),
            "mask": g.noise(self.batch, points, *self.plane),
            "weight": g.noise(6, self.channels // self.group, *self.kernel, scale=0.2),
            "bias": g.noise(6),
        }

    def inputs(self, order):
        """Weights become constants and the rest graph inputs. `order` may have gaps."""
        return [
            self.arrays[role] if role in ("weight", "bias") else role and self.input(role)
            for role in order.split(",")
        ]

    def input(self, role):
        return self.g.input(role, self.arrays[role])

    def expected(self, order="x,offset,mask,weight,bias", border="zero", **replaced):
        arrays = {role: self.arrays[role] for role in order.split(",") if role} | replaced
        window = {"strides": self.strides, "pads": self.pads, "dilations": self.dilations}
        return oracle.convolution(**arrays, **window, border=border)

    def standard(self, *inputs):
        names = ("strides", "pads", "dilations", "group", "offset_group")
        inputs = inputs or self.inputs("x,weight,offset,bias,mask")
        return self.g.DeformConv(*inputs, **{name: getattr(self, name) for name in names})

    def as_gathers(self, masked=True, by_elements=False, tamper=lambda name, value: value):
        """Pattern B. `tamper` may change a named constant or intermediate value."""
        g, (kh, kw), (ho, wo) = self.g, self.kernel, self.plane
        lead, depth = [self.batch, self.offset_group], self.channels // self.offset_group
        margin = np.maximum(self.pads[:2], 1)
        padded = np.add(self.extent, 2 * margin)
        image = g.Pad(self.input("x"), [0, 0, *margin] * 2, tamper("fill", 0.0))
        image = g.Reshape(tamper("image", image), [*lead, depth, *padded])
        i, j, row, column = np.indices((kh, kw, ho, wo))
        base = np.stack(
            [
                pixel * self.strides[a] + point * self.dilations[a] + margin[a] - self.pads[a]
                for a, (point, pixel) in enumerate([(i, row), (j, column)])
            ],
            axis=2,
        ).reshape(1, 1, kh * kw, 2, ho, wo)
        offset = g.Reshape(self.input("offset"), [*lead, kh * kw, 2, ho, wo])
        position = g.Add(tamper("base", base.astype(float)), offset)
        floor = g.Floor(position)
        corners, shares = [], []
        for axis in (0, 1):
            low = g.Slice(g.Cast(floor, to=7), [axis], [axis + 1], [3])
            last = tamper("last", padded[axis] - 1)
            corners.append([g.Clip(index, 0, last) for index in (low, g.Add(low, 1))])
            fraction = g.Slice(g.Sub(position, floor), [axis], [axis + 1], [3])
            shares.append([g.Sub(tamper("one", 1.0), fraction), fraction])
        terms, count = [], kh * kw * ho * wo
        for a, b in np.ndindex(2, 2):
            if by_elements:
                flat = g.Add(g.Mul(corners[0][a], padded[1]), corners[1][b])
                index = g.Expand(g.Reshape(flat, [*lead, 1, count]), [*lead, depth, count])
                pixels = g.GatherElements(g.Reshape(image, [*lead, depth, -1]), index, axis=3)
            else:
                parts = [g.Reshape(v, [*lead, count, 1]) for v in (corners[0][a], corners[1][b])]
                last = g.Transpose(image, perm=[0, 1, 3, 4, 2])
                pixels = g.GatherND(last, g.Concat(*parts, axis=3), batch_dims=2)
                pixels = g.Transpose(pixels, perm=[0, 1, 3, 2])
            share = g.Reshape(g.Mul(shares[0][a], shares[1][b]), [*lead, 1, kh * kw, ho, wo])
            terms.append(g.Mul(share, g.Reshape(pixels, [*lead, depth, kh * kw, ho, wo])))
        self.blend = samples = g.Sum(*terms)
        if masked:
            samples = g.Mul(samples, g.Reshape(self.input("mask"), [*lead, 1, kh * kw, ho, wo]))
        samples = g.Reshape(samples, [self.batch, self.channels, kh, kw, ho, wo])
        samples = g.Transpose(samples, perm=tamper("order", [0, 1, 4, 2, 5, 3]))
        tiles = g.Reshape(samples, [self.batch, self.channels, ho * kh, wo * kw])
        y = g.Conv(tiles, self.arrays["weight"], strides=self.kernel, group=self.group)
        return g.Add(y, self.arrays["bias"].reshape(1, -1, 1, 1))


@dataclass
class Aggregation:
    g: Graph
    kernel: tuple = (3, 3)
    stride: tuple = (1, 1)
    pad: tuple = (1, 1)
    dilation: tuple = (1, 1)
    scale: float = 1.0
    remove_center: bool = False
    group: int = 2
    extent: tuple = (7, 9)
    batch: int = 2
    dynamic_batch: bool = False

    def __post_init__(self):
        self.points = self.kernel[0] * self.kernel[1] - self.remove_center
        self.plane = output_plane(
            self.extent, self.kernel, self.stride, self.pad * 2, self.dilation
        )
        self.arrays = {
            "x": self.g.noise(self.batch, *self.extent, 4 * self.group),
            "offset": self.g.noise(self.batch, *self.plane, 2 * self.group * self.points, scale=2),
            "mask": self.g.noise(self.batch, *self.plane, self.group * self.points),
        }

    def inputs(self):
        batch = "batch" if self.dynamic_batch else self.batch
        return [self.g.input(name, a, (batch, *a.shape[1:])) for name, a in self.arrays.items()]

    def attributes(self):
        pairs = {
            f"{stem}_{axis}": getattr(self, stem)[index]
            for stem in ("kernel", "stride", "pad", "dilation")
            for index, axis in enumerate("hw")
        }
        centre = {"remove_center": 1} if self.remove_center else {}
        return (
            pairs | centre | {"group": self.group, "group_channels": 4, "offset_scale": self.scale}
        )

    def packed(self):
        """DCNv4's input, with fillers that must never be read."""
        pixels = (self.batch, *self.plane)
        parts = [self.arrays[role].reshape(*pixels, self.group, -1) for role in ("offset", "mask")]
        used = np.concatenate(parts, -1).reshape(*pixels, -1)
        return np.concatenate([used, np.full((*pixels, 5), np.nan, used.dtype)], -1)

    def expected(self):
        names = ("kernel", "stride", "pad", "dilation", "scale", "remove_center")
        return oracle.dcnv3(**self.arrays, **{name: getattr(self, name) for name in names})

    def as_grid_sample(self, softmax=False, tamper=lambda name, value: value):
        """Pattern A."""
        g, pixels, group, points = self.g, int(np.prod(self.plane)), self.group, self.points
        x, offset, mask = self.inputs()
        if softmax:
            shares = g.Softmax(g.Reshape(mask, [0, 0, 0, group, points]), axis=-1)
            mask = g.Reshape(shares, [0, 0, 0, -1])
        padded = np.add(self.extent, np.multiply(self.pad, 2))
        centre = np.multiply(self.dilation, np.subtract(self.kernel, 1)) // 2
        cells = np.array([(i, j) for j in range(self.kernel[1]) for i in range(self.kernel[0])])
        cells = np.delete(cells, len(cells) // 2, 0) if self.remove_center else cells
        origins = np.indices(self.plane).transpose(1, 2, 0) * self.stride + centre + 0.5
        base = (origins[:, :, None] + self.scale * (cells * self.dilation - centre)) / padded
        base = np.tile(base[..., ::-1].reshape(1, *self.plane, -1), group)
        extents = np.tile(padded[::-1], group * points).astype(float)
        moved = g.Add(tamper("base", base), g.Div(g.Mul(offset, self.scale), extents))
        grid = g.Reshape(g.Sub(g.Mul(moved, 2.0), 1.0), [0, pixels, group, points, 2])
        grid = g.Reshape(g.Transpose(grid, perm=[0, 2, 1, 3, 4]), [-1, pixels, points, 2])
        image = g.Reshape(g.Pad(x, [0, *self.pad, 0] * 2), [0, -1, 4 * group])
        image = g.Reshape(g.Transpose(image, perm=[0, 2, 1]), [-1, 4, *padded])
        self.samples = g.GridSample(image, grid, **tamper("sampling", {"align_corners": 0}))
        mask = g.Transpose(g.Reshape(mask, [0, pixels, group, points]), perm=[0, 2, 1, 3])
        weighted = g.Mul(self.samples, g.Reshape(mask, [-1, 1, pixels, points]))
        total = g.Reshape(g.ReduceSum(weighted, [-1], keepdims=0), [-1, 4 * group, pixels])
        return g.Reshape(g.Transpose(total, perm=[0, 2, 1]), [0, *self.plane, -1])


@dataclass
class Attention:
    g: Graph
    levels: tuple = ((6, 8), (3, 4), (2, 2))
    points: int = 3
    queries: int = 5
    heads: int = 2
    batch: int = 2

    def __post_init__(self):
        self.areas = [h * w for h, w in self.levels]
        samples = (self.batch, self.queries, self.heads, len(self.levels), self.points)
        self.arrays = {
            "value": self.g.noise(self.batch, sum(self.areas), self.heads, 4),
            "locations": self.g.noise(*samples, 2, scale=0.3) + self.g.dtype(0.5),
            "weights": self.g.noise(*samples),
        }

    def inputs(self, index_type=np.int64):
        value, locations, weights = (self.g.input(*item) for item in self.arrays.items())
        starts = np.cumsum([0, *self.areas[:-1]]).astype(index_type)
        return [value, np.array(self.levels, index_type), starts, locations, weights]

    def expected(self):
        return oracle.attention(levels=self.levels, **self.arrays)

    def as_grid_sample(self, tamper=lambda name, value: value):
        """Pattern C."""
        g, planes = self.g, self.batch * self.heads
        value, _, starts, locations, weights = self.inputs()
        grids, samples = g.Sub(g.Mul(locations, 2.0), tamper("one", 1.0)), []
        for level, extent in enumerate(self.levels):
            tokens = g.Slice(value, [starts[level]], [starts[level] + self.areas[level]], [1])
            image = g.Reshape(g.Transpose(tokens, perm=[0, 2, 3, 1]), [planes, 4, *extent])
            grid = g.Transpose(
                g.Gather(grids, tamper("level", level), axis=3), perm=[0, 2, 1, 3, 4]
            )
            grid = g.Reshape(grid, [planes, self.queries, self.points, 2])
            samples.append(g.GridSample(image, grid, **tamper("sampling", {"align_corners": 0})))
        weights = g.Reshape(
            g.Transpose(weights, perm=[0, 2, 1, 3, 4]), [planes, 1, self.queries, -1]
        )
        total = g.ReduceSum(g.Mul(g.Concat(*samples, axis=-1), weights), [-1], keepdims=0)
        return g.Transpose(g.Reshape(total, [self.batch, -1, self.queries]), perm=[0, 2, 1])


def changing(name, change):
    """A `tamper` that applies `change` to one constant or value."""
    return lambda key, value: change(value) if key == name else value
