"""Four gathers that are one bilinear sample and part of no layer, as in a flow warp."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.analysis import views
from dcnops._convert.analysis.sizer import Size, Sizer
from dcnops._convert.patterns import window
from dcnops._convert.patterns.match import Match
from dcnops._convert.patterns.sums import SampleSum
from dcnops._graph import nodes
from dcnops._schema import SAMPLE

NAME = "sample"


def applies(total: SampleSum) -> bool:
    is_alone = len(total.terms.owner) == total.owners and total.filters == 1
    is_plain = not (total.terms.masks or total.terms.weights or total.point.any())
    return total.region.has_gathers and is_alone and is_plain and min(total.map(0).extent) > 1


def matches(total: SampleSum) -> Iterator[Match]:
    form, frame, channels = total.form, window.frame(total, "nchw"), np.arange(total.owners)
    cuts = total.coordinates(channels[:1], "xy").cuts()
    yield Match(
        SAMPLE,
        {
            "x": [window.image(total, channels, "nchw")],
            "grid": [views.cheapest(form, cuts, frame, "coordinates")],
        },
        {},
        views.cheapest(form, total.outputs(channels), frame, "result"),
        prepare=functools.partial(_normalise, total.extent(0)),
        borders=["zero", "clamp"],  # The third jumps at a pixel, which rounding would move.
    )


def _normalise(extent: list[Size], sizer: Sizer, roles: dict[str, Any], border: str) -> str:
    """The pairs are made last, since hosts are slow along an axis of two."""
    patch = sizer.patch
    centres = patch.op("Add", patch.cast(roles["grid"], ir.DataType.FLOAT), 0.5)
    halves = patch.op("Mul", patch.reshape(sizer.real(*extent[::-1]), [2, 1, 1]), 0.5)
    planes = patch.op("Sub", patch.op("Div", centres, patch.folded(halves)), 1.0)
    roles["grid"] = patch.op("Transpose", planes, perm=nodes.TO_NHWC)
    return border
