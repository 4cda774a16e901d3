"""Multi-scale deformable attention."""

from typing import Any

import onnx_ir as ir

from dcnops.dialects.reading import BORDERS, Attributes, Hints, Reading, assign, expect, ranked
from dcnops.errors import Refusal
from dcnops.graph import nodes
from dcnops.graph.shapes import Shapes

_TENSORRT = "MultiscaleDeformableAttnPlugin_TRT"
_BEVFORMER = ("MultiScaleDeformableAttnTRT", "MultiScaleDeformableAttnTRT2")
TYPES = ("DeformableAttention", "MMCVMultiScaleDeformableAttention", _TENSORRT, *_BEVFORMER)


def read(node: ir.Node, shapes: Shapes, hints: Hints) -> Reading:
    roles = assign(node, nodes.ROLES["DeformableAttention"])
    third = roles["level_start_index"]
    dtype, rank = shapes.dtype(third), len(shapes.shape(third) or ())
    if node.op_type in _BEVFORMER or rank > 1 or (dtype and dtype.is_floating_point()):
        raise Refusal(
            "it takes reference points and offsets in place of sampling locations, "
            "and each project combines those in its own way"
        )
    given = Attributes(node)
    settings: dict[str, Any] = {**given.flag("softmax"), **given.choice("border", *BORDERS)}
    if points := given.ints("points", least=0):
        settings["points"] = points
    if node.op_type == _TENSORRT:  # these only tell TensorRT where to find its plug-in
        given.left.pop("plugin_version", None)
        given.left.pop("plugin_namespace", None)
    given.finish()

    batch, _, heads, _ = ranked(shapes, roles, "x", 4)
    levels = ranked(shapes, roles, "spatial_shapes", 2)[0]
    if points and len(shapes.shape(roles["locations"]) or (None,) * 5) == 5:
        expected = (batch, None, heads, sum(points), 2)
    else:
        expected = (batch, None, heads, levels, None, 2)  # type: ignore[assignment]
    expect("locations", ranked(shapes, roles, "locations", len(expected)), expected)
    return Reading("DeformableAttention", roles, settings, split_heads=node.op_type == _TENSORRT)
