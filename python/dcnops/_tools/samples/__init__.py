"""Where the deformable layers of a model sample, for one input."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx

from dcnops import _schema as schema
from dcnops._convert.pipeline import close_editor, open_editor
from dcnops._convert.standard import module
from dcnops._graph import nodes
from dcnops._graph.query import name_of
from dcnops._ort import cpu_session
from dcnops._tools import feeding, intermediates
from dcnops._tools.samples.points import Points, points_of


@dataclass
class Sampling:
    """What one layer did. Offsets are in pixels of the map that it samples."""

    name: str
    smallest_offset: float
    largest_offset: float
    mean_distance: float
    """How far the offsets move a sample."""
    outside: float
    """The share of the samples that lie beyond the map's edge, or are not finite."""
    not_finite: float
    """The share of NaN and infinity, which the other figures leave out."""


def trace(converted: onnx.ModelProto, feeds: cpu_session.Arrays) -> Iterator[tuple[str, Points]]:
    """The points of each of our sampling nodes in the main graph, by its name."""
    module.split(editor := open_editor(converted))  # so that the offsets exist as a tensor
    converted = close_editor(editor) if editor.changed else converted
    needs = {
        node: {role: str(v.name) for role, v in nodes.inputs(node).items() if role not in _UNUSED}
        for node in filter(nodes.is_ours, open_editor(converted).graph)
        if node.op_type not in schema.ACTIVATIONS
    }
    sizes = feeding.tensor_bytes(converted, feeds) if needs else {}
    costs = {node: sum(sizes.get(name, 0) for name in needs[node].values()) for node in needs}
    for batch in intermediates.batches(costs):
        values = intermediates.evaluate(
            converted, feeds, (v for n in batch for v in needs[n].values())
        )
        for node in batch:
            arrays = {role: values[name] for role, name in needs[node].items()}
            with np.errstate(all="ignore"):
                points = points_of(node, arrays)
            if points.offsets.size:
                yield name_of(node), points


_UNUSED = ("mask", "weights", "bias", "level_start_index")


def summarise(name: str, points: Points) -> Sampling:
    finite = np.isfinite(points.offsets).all(axis=-1)
    offsets = points.offsets[finite].astype(np.float64) if finite.any() else np.full((1, 2), np.nan)
    inside = ((points.positions >= -0.5) & (points.positions <= points.extents - 0.5)).all(axis=-1)
    return Sampling(
        name,
        float(offsets.min()),
        float(offsets.max()),
        float(np.hypot(*offsets.T).mean()),
        float(1 - inside.mean()),
        float(1 - finite.mean()),
    )
