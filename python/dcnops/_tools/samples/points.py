"""The points that each of our nodes samples, from its inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._graph import nodes
from dcnops._graph.query import attributes
from dcnops._schema import Window

Arrays = Mapping[str, np.ndarray]


@dataclass
class Points:
    """Each is (x, y) in pixels, with the centre of the first pixel at (0, 0)."""

    positions: np.ndarray
    """[N, outputs, points, 2]."""
    offsets: np.ndarray
    """The same shape."""
    extents: np.ndarray
    """(W, H) of the map, for all points or for each."""
    plane: tuple[int, ...] | None = None
    """(Ho, Wo), unless the outputs are queries."""
    has_offsets: bool = True
    """False if the node gets only positions, so that the offsets are from a place chosen here."""


def points_of(node: ir.Node, arrays: Arrays) -> Points:
    settings = attributes(node)
    if node.op_type in schema.ATTENTIONS:
        return _attention(settings, arrays)
    if nodes.layout(node.op_type, settings) == "nchw":
        maps = {
            role: a.transpose(nodes.TO_NHWC)
            for role, a in arrays.items()
            if role in schema.MAP_ROLES
        }
        arrays = {**arrays, **maps}
    if node.op_type == schema.SAMPLE:
        return _grid(settings, arrays)
    return (_convolution if "weight" in arrays else _aggregation)(settings, arrays)


def _convolution(settings: dict[str, Any], arrays: Arrays) -> Points:
    window = Window.of(settings)._replace(kernel=arrays["weight"].shape[2:])
    if (offset := arrays.get("offset")) is None:
        offset = arrays["offset_mask"][..., : arrays["offset_mask"].shape[-1] // 3 * 2]
    first = np.indices(window.kernel).reshape(2, -1).T * window.dilations
    pairs = offset.reshape(*offset.shape[:3], offset.shape[3] // 2, 2)
    return _windows(window, arrays["x"], first[:, ::-1], pairs[..., ::-1])


def _aggregation(settings: dict[str, Any], arrays: Arrays) -> Points:
    window, scale = Window.of(settings), settings.get("offset_scale", 1.0)
    starts = np.array(window.scaled_points(scale, settings.get("remove_center", 0)))
    count, groups = len(starts), settings.get("group", 1)
    if (offset := arrays.get("offset")) is None:
        channels = np.arange(3 * count * groups)
        offset = arrays["offset_mask"][..., channels[channels % (3 * count) < 2 * count]]
    pairs = scale * offset.reshape(*offset.shape[:3], groups * count, 2).astype(np.float32)
    return _windows(window, arrays["x"], starts, pairs)


def _windows(window: Window, x: np.ndarray, first: np.ndarray, offsets: np.ndarray) -> Points:
    """`first` is the first window in the padded map, and `offsets` [N, Ho, Wo, points, 2]."""
    batch, height, width, count, _ = offsets.shape
    top, left, _, _ = window.pads_for(x.shape[1:3]) or window.pads
    origins = _pixels(height, width) * window.strides[::-1] - (left, top)
    base = origins[:, None] + np.tile(first, (count // len(first), 1))
    moved = offsets.reshape(batch, height * width, count, 2).astype(np.float32)
    return Points(
        base.astype(np.float32) + moved, moved, np.array(x.shape[2:0:-1]), (height, width)
    )


def _grid(settings: dict[str, Any], arrays: Arrays) -> Points:
    """Offsets are from the points of a plain resize."""
    extent, (batch, height, width, _) = np.array(arrays["x"].shape[2:0:-1]), arrays["grid"].shape
    aligned = settings.get("align_corners", 0)
    grid = arrays["grid"].reshape(batch, height * width, 1, 2).astype(np.float32)
    positions = (grid * (extent - aligned) + extent - 1) / 2
    steps = (extent - aligned) / np.maximum(np.subtract((width, height), aligned), 1)
    shift = (1 - aligned) / 2
    regular = (_pixels(height, width)[:, None] + shift) * steps - shift
    return Points(positions, positions - regular, extent, (height, width), has_offsets=False)


def _attention(settings: dict[str, Any], arrays: Arrays) -> Points:
    """Without reference points, offsets are from the mean location of their query."""
    given = arrays["locations" if "locations" in arrays else "offsets"].astype(np.float32)
    batch, queries, heads = given.shape[:3]
    counts = settings.get("points") or [given.shape[4]] * given.shape[3]
    levels = np.repeat(np.arange(len(counts)), counts)
    extents = arrays["spatial_shapes"][levels, ::-1].astype(np.float32)
    given = given.reshape(batch, queries, heads, len(levels), 2)
    if "locations" in arrays:
        centres = given.mean(axis=(2, 3), keepdims=True)
        offsets = (given - centres) * extents
    else:
        reference = arrays["reference"].astype(np.float32)
        reference = reference[:, :, None, np.minimum(levels, reference.shape[2] - 1)]
        centres, offsets = reference[..., :2], given
        if reference.shape[-1] == 4:
            shares = settings.get("box_scale", 0.5) / np.repeat(counts, counts)[:, None]
            offsets = given * reference[..., 2:] * shares * extents
    shape = (batch, queries, heads * len(levels), 2)
    positions = (centres * extents - 0.5 + offsets).reshape(shape)
    tiled = np.tile(extents, (heads, 1))
    return Points(positions, offsets.reshape(shape), tiled, has_offsets="offsets" in arrays)


def _pixels(height: int, width: int) -> np.ndarray:
    return np.indices((height, width)).reshape(2, -1).T[:, ::-1]
