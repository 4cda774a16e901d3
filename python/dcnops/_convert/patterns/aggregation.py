"""DCNv3: each channel is a weighted sum of its own samples, in a window."""

from collections.abc import Iterator

import numpy as np

from dcnops import _schema as schema
from dcnops._convert.analysis import views
from dcnops._convert.analysis.elements import Elements, ranks
from dcnops._convert.patterns import factors, window
from dcnops._convert.patterns.match import Match
from dcnops._convert.patterns.sums import PLACES, SampleSum, grouped

NAME = schema.DCN_V3


def applies(total: SampleSum) -> bool:
    one_plane = len(total.leaders) == (total.terms.owner == 0).sum()
    return one_plane and is_weighted_sum(total) and window.is_possible(total)


def is_weighted_sum(total: SampleSum) -> bool:
    """The four gathers of one sample are a sum too, but no layer."""
    is_one_sample = total.region.has_gathers and (total.terms.owner == 0).sum() == 1
    return not (total.mixes or is_one_sample)


def by_group(total: SampleSum) -> tuple[np.ndarray, np.ndarray, list[Elements]]:
    """The terms as [group, channel, point], and their factors: fixed numbers, and the others."""
    terms = total.terms
    weights = [weight.probes(PLACES) for weight in terms.weights]
    scale, variables = factors.separate(total.form, weights, (1, len(terms.owner)))
    variables = [mask.probes(PLACES) for mask in terms.masks] + variables
    key = ranks(total.point, scale[0], *(variable.identity() for variable in variables))
    return grouped(terms.owner, total.point, key, np.zeros_like(key)), scale[0], variables


def matches(total: SampleSum) -> Iterator[Match]:
    table, scale, variables = by_group(total)
    channels = table[..., 0].ravel()
    outputs = total.outputs(total.terms.owner[channels])
    for layout in reversed(window.LAYOUTS):
        frame = window.frame(total, layout)
        offsets = window.offsets(total, table[:, 0], layout, is_v3=True)
        points = np.take_along_axis(table[:, 0], offsets.starts.order, 1).ravel()
        masks = [variable[points] for variable in variables]
        inputs = {
            "x": [window.image(total, channels, layout)],
            "offset": [offsets.view],
            "mask": factors.as_views(total.form, masks, scale[points], frame, "mask"),
        }
        settings = offsets.starts.window.by_axis() | {"offset_scale": offsets.starts.scale}
        settings |= {"group": len(table), "group_channels": table.shape[1]}
        settings |= {} if offsets.starts.has_centre else {"remove_center": 1}
        settings |= {} if layout == "nhwc" else {"layout": layout}
        yield Match(
            schema.DCN_V3,
            inputs,
            settings,
            views.cheapest(total.form, outputs, frame, "result"),
        )
