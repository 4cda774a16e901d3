"""What our nodes compute, as formulas. Each also requires the shapes that its kernel does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._convert.analysis.normal import Step
from dcnops._convert.proof import indices, sampling, tables
from dcnops._convert.proof.formulas import Formulas
from dcnops._convert.proof.indices import Index, Unaligned
from dcnops._graph import nodes
from dcnops._graph.polynomial import Expression, is_number
from dcnops._graph.query import attributes
from dcnops._graph.sizes import at_most
from dcnops._schema import Window


class FormulasWithLayers(Formulas):
    """Only of nodes that are proposed, since those have none of the attributes that folds add."""

    def _generated(self, value: ir.Value, step: Step, index: Index) -> Expression | None:
        node = value.producer()
        if node is None or node.graph is not None or not nodes.is_ours(node):
            return super()._generated(value, step, index)
        layer = _Layer(self, node)
        if node.op_type == schema.ATTENTION:
            return layer.attention(*index)
        compute = layer.aggregation if node.op_type == schema.DCN_V3 else layer.convolution
        return compute(*nodes.as_nchw(index, layer.layout))


class _Layer:
    def __init__(self, formulas: Formulas, node: ir.Node) -> None:
        self._formulas, self._algebra = formulas, formulas.algebra
        self._roles, self._settings = nodes.inputs(node), attributes(node)
        self._window = Window.of(self._settings)
        self.layout = nodes.layout(node.op_type, self._settings)

    def convolution(self, image: Any, output: Any, *place: Any) -> Expression:
        filters, depth, *kernel = self._shape("weight")
        channels, points = depth * self._settings["group"], kernel[0] * kernel[1]
        groups = self._settings["offset_group"]
        self._require_maps(channels, groups * points)
        _require(kernel == list(self._window.kernel) and channels % groups == 0)
        group = indices.divide(self._algebra, output, filters // self._settings["group"])[0]

        def term(number: Expression) -> Expression:
            inner, *cell = indices.unflatten(self._algebra, number, (depth, *kernel))
            channel = group * depth + inner
            own = indices.divide(self._algebra, channel, channels // groups)[0]
            point = own * points + indices.flatten(cell, kernel)
            steps = [
                self._read("offset", image, 2 * point + axis, *place)
                + cell[axis] * self._window.dilations[axis]
                for axis in (0, 1)
            ]
            sample = self._in_window(image, channel, point, place, steps)
            return sample * self._read("weight", output, inner, *cell)

        if "bias" in self._roles:
            _require(self._shape("bias") == (filters,))
        bias = self._read("bias", output) if "bias" in self._roles else 0
        return self._formulas.total(depth * points, term) + bias

    def aggregation(self, image: Any, channel: Any, *place: Any) -> Expression:
        settings, scale = self._settings, self._settings["offset_scale"]
        points, depth = nodes.point_count(settings), settings["group_channels"]
        self._require_maps(settings["group"] * depth, settings["group"] * points)
        group = indices.divide(self._algebra, channel, depth)[0]
        starts = np.array(self._window.scaled_points(scale, settings.get("remove_center", 0)))

        def term(number: Expression) -> Expression:
            point = group * points + number
            steps = [
                self._read("offset", image, 2 * point + axis, *place) * scale
                + self._algebra.table(starts[tables.numbers(number), axis])
                for axis in (1, 0)
            ]
            return self._in_window(image, channel, point, place, steps)

        return self._formulas.total(points, term)

    def attention(self, image: Any, query: Any, channel: Any) -> Expression:
        form, (batch, tokens, heads, depth) = self._formulas.form, self._shape("x")
        extents, starts = (form.array(self._roles[role]).tolist() for role in schema.INTEGER_ROLES)
        shape = self._shape("locations")
        _require(all(map(is_number, shape[2:])))
        counts = self._settings.get("points") or [shape[4]] * shape[3]
        block = (sum(counts),) if len(shape) == 5 else (len(counts), counts[0])
        lead = (batch, shape[1], heads)
        _require(shape == (*lead, *block, 2) and len(extents) == len(starts) == len(counts))
        _require(self._shape("weights") in ((*lead, *block), (*lead, sum(counts))))
        head, inner = indices.divide(self._algebra, channel, depth)

        def read(role: str, point: Expression, *pair: int) -> Expression:
            own = self._shape(role)[3 : -1 if pair else None]
            at = indices.unflatten(self._algebra, point, own)
            return self._read(role, image, query, head, *at, *pair)

        def level(extent: list[Any], start: Any, first: int, count: int) -> Expression:
            def pixel(row: Expression, column: Expression) -> Expression:
                return self._read("x", image, start + row * extent[1] + column, head, inner)

            def term(point: Expression) -> Expression:
                at = [
                    self._algebra.multiply(read("locations", first + point, axis), size) - 0.5
                    for axis, size in zip((1, 0), extent, strict=True)
                ]
                return self._sample(pixel, at, extent) * read("weights", first + point)

            _require(at_most(0, start) and at_most(start + extent[0] * extent[1], tokens))
            return self._formulas.total(count, term)

        firsts = (np.cumsum(counts) - counts).tolist()
        return sum(map(level, extents, starts, firsts, counts))

    def _require_maps(self, channels: int, points: int) -> None:
        (batch, found, *extent), sizes = self._shape("x"), self._formulas.form.trace.sizes
        plane = [self._window.positions(*pair, sizes.floor) for pair in enumerate(extent)]
        _require(found == channels and self._shape("offset") == (batch, 2 * points, *plane))
        _require("mask" not in self._roles or self._shape("mask") == (batch, points, *plane))

    def _in_window(
        self, image: Any, channel: Any, point: Any, place: Sequence[Any], steps: Sequence[Any]
    ) -> Expression:
        """The masked sample at `steps` from the first pixel of the window of `place`."""
        window = self._window
        at = [
            place[axis] * window.strides[axis] - window.pads[axis] + steps[axis] for axis in (0, 1)
        ]
        sample = self._sample(
            lambda *pixel: self._read("x", image, channel, *pixel), at, self._shape("x")[2:]
        )
        return sample * (self._read("mask", image, point, *place) if "mask" in self._roles else 1)

    def _sample(self, pixel: Any, at: Sequence[Any], extent: Sequence[Any]) -> Expression:
        border = self._settings.get("border", "zero")
        return sampling.bilinear(self._algebra, pixel, at, extent, border)

    def _is_map(self, role: str) -> bool:
        return role in schema.MAP_ROLES and "offset" in self._roles

    def _shape(self, role: str) -> Index:
        """A map's as NCHW."""
        shape = self._formulas.form.shape(self._roles[role])
        return nodes.as_nchw(shape, self.layout) if self._is_map(role) else shape

    def _read(self, role: str, *index: Any) -> Expression:
        at = nodes.in_layout(index, self.layout) if self._is_map(role) else index
        return self._formulas.element(self._roles[role], at)


def _require(condition: bool) -> None:
    if not condition:
        raise Unaligned
