"""The layers to time, and their random tensors."""

import csv
import math
import random
from collections.abc import Iterator
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path

import torch

TABLE = Path(__file__).with_name("layers.tsv")
SLOPE = 0.25  # radians a pixel, at most, of the two waves that make smooth offsets


@dataclass(frozen=True)
class Layer:
    """A row of layers.tsv. Attention has three levels from h x w down, of k points each."""

    name: str
    op: str
    n: int
    c: int
    oc: int
    h: int
    w: int
    k: int
    stride: int
    groups: int
    offset_groups: int
    queries: int
    spread: int  # the standard deviation of the offsets, in pixels
    smooth: int = 0  # 1 for offsets that change slowly across the map, as trained ones do

    @property
    def output_size(self) -> tuple[int, int]:
        gained = 1 - self.k % 2  # from the padding of an even kernel
        return (self.h + gained - 1) // self.stride + 1, (self.w + gained - 1) // self.stride + 1

    @property
    def levels(self) -> list[tuple[int, int]]:
        return [(self.h >> level, self.w >> level) for level in range(3)]

    @property
    def is_dense_conv(self) -> bool:
        return self.op == "conv" and self.groups < self.c

    @property
    def products(self) -> int:
        """Multiply-adds against weights, or else sampled values."""
        ho, wo = self.output_size
        points = 3 * self.k * self.queries if self.op == "attention" else self.k**2 * ho * wo
        return self.n * points * self.c * (self.oc // self.groups if self.op == "conv" else 1)


def read_layers() -> list[Layer]:
    with TABLE.open(newline="") as file:
        rows = list(csv.reader(file, delimiter="\t"))[1:]
    return [Layer(row[0], row[1], *map(int, row[2:-1])) for row in rows]


def write_layers(layers: list[Layer], path: Path) -> None:
    rows = [[field.name for field in fields(Layer)], *map(astuple, layers)]
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))


def sweep() -> Iterator[Layer]:
    """Usual layers with one setting changed at a time, to find cliffs."""
    for usual in (
        Layer("conv", "conv", 1, 64, 64, 56, 56, 3, 1, 1, 1, 0, 2),
        Layer("v3", "v3", 1, 64, 64, 56, 56, 3, 1, 4, 4, 0, 2),
        Layer("sample", "sample", 1, 64, 64, 56, 56, 1, 1, 1, 1, 0, 2),
    ):
        for c in (3, 8, 17, 48, 96, 100, 320):
            yield replace(usual, name=f"{usual.op}-c{c}", c=c, oc=c, groups=1, offset_groups=1)
        for size in (7, 14, 32, 56, 64, 128, 177, 256, 500, 512):
            yield replace(usual, name=f"{usual.op}-size{size}", h=size, w=size)
        yield replace(usual, name=f"{usual.op}-batch8", n=8)
        for spread in (0, 8, 32, 1000):
            yield replace(usual, name=f"{usual.op}-spread{spread}", spread=spread)
    for groups in (1, 32, 128, 512):
        yield Layer(f"conv-groups{groups}", "conv", 1, 512, 512, 20, 20, 3, 1, groups, 1, 0, 2)
    yield Layer("conv-multiplier2", "conv", 1, 512, 1024, 20, 20, 3, 1, 512, 1, 0, 2)


def random_layers(seed: int) -> Iterator[Layer]:
    """Legal convolutions and samplings, leaning towards the odd ones, of up to 0.4 GFLOP each."""
    pick = random.Random(seed).choice
    while True:
        groups = pick([1, 1, 1, 1, 2, 3, 4, 8, 32, 96])
        widths = [1, 2, 3, 4, 5, 6, 8, 12, 16, 17, 24, 32, 48, 64, 100, 128, 256, 512]
        c, oc = (groups * pick(widths if groups < 8 else widths[:9]) for _ in range(2))
        h, w = (pick([1, 2, 3, 4, 7, 10, 14, 20, 31, 56, 64, 128, 200]) for _ in range(2))
        w = pick([h, h, w])
        n, k, stride = (
            pick([1, 1, 1, 2, 16]),
            pick([1, 1, 2, 3, 3, 3, 5, 7]),
            pick([1, 1, 1, 2, 4, 8, 16]),
        )
        offset_groups = pick([g for g in (1, 1, 1, 2, 4, 8, groups) if c % g == 0])
        layer = Layer("", "conv", n, c, oc, h, w, k, stride, groups, offset_groups, 0, 2)
        name = (
            f"conv {n}x{c}x{h}x{w} to {oc}, k {k}, stride {stride}, groups {groups}/{offset_groups}"
        )
        if pick(range(5)) == 0:
            layer = replace(layer, op="sample", oc=c, k=1, groups=1, offset_groups=1)
            name = f"sample {n}x{c}x{h}x{w}, stride {stride}"
        samples = n * c * math.prod(layer.output_size) * layer.k**2
        if layer.products < 2e8 and samples < 1e7 and n * c * h * w < 1e7:
            yield replace(layer, name=name)


def make_inputs(layer: Layer) -> dict[str, torch.Tensor]:
    """In the order of the standard node or the training code, drawn as the C++ side draws them."""
    torch.manual_seed(0)
    n, c, h, w, k, groups = layer.n, layer.c, layer.h, layer.w, layer.k, layer.groups
    ho, wo = layer.output_size

    def uniform(*shape: int) -> torch.Tensor:
        return torch.rand(shape) * 2 - 1

    def offsets(*shape: int, rows: int = 1) -> torch.Tensor:
        """`rows` is the axis of the map's rows, which that of its columns follows."""
        if not layer.smooth or layer.op == "attention":
            return torch.randn(shape) * layer.spread
        y, x = (
            torch.arange(shape[axis]).view(-1, *[1] * (len(shape) - axis - 1))
            for axis in (rows, rows + 1)
        )
        each = [*shape[:rows], 1, 1, *shape[rows + 2 :]]
        waves = (
            torch.sin(SLOPE * (uniform(*each) * y + uniform(*each) * x) + math.pi * uniform(*each))
            for _ in range(2)
        )
        return layer.spread * (next(waves) + next(waves))

    if layer.op == "conv":
        points = layer.offset_groups * k * k
        return {
            "x": uniform(n, c, h, w),
            "weight": uniform(layer.oc, c // groups, k, k),
            "offset": offsets(n, 2 * points, ho, wo, rows=2),
            "bias": uniform(layer.oc),
            "mask": uniform(n, points, ho, wo),
        }
    if layer.op == "attention":
        sizes = torch.tensor(layer.levels).flip(1)[:, None]
        centres = torch.rand(n, layer.queries, 1, 1, 1, 2)
        return {
            "x": uniform(n, sum(h * w for h, w in layer.levels), groups, c // groups),
            "locations": centres + offsets(n, layer.queries, groups, 3, k, 2) / sizes,
            "weights": uniform(n, layer.queries, groups, 3, k),
        }
    if layer.op == "sample":
        pixels = torch.stack(torch.meshgrid(torch.arange(wo), torch.arange(ho), indexing="xy"), -1)
        grid = (pixels * layer.stride + offsets(n, ho, wo, 2)) / torch.tensor([w, h]) * 2 - 1
        return {"x": uniform(n, c, h, w), "grid": grid}
    if layer.op == "swish":
        return {"x": 5 * uniform(n, c, h, w)}
    x = uniform(n, h, w, c)
    offset, mask = offsets(n, ho, wo, groups, 2 * k * k), uniform(n, ho, wo, groups, k * k)
    if layer.op == "v3":
        return {"x": x, "offset": offset.flatten(3), "mask": mask.flatten(3)}
    fillers = uniform(n, ho, wo, -3 * groups * k * k % 8)
    return {"x": x, "offset_mask": torch.cat([torch.cat([offset, mask], 4).flatten(3), fillers], 3)}
