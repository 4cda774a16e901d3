"""The standard form of each of our nodes against the plug-in, at sizes that it was not told."""

import numpy as np
import pytest

from ..building import DOMAIN, Graph, assert_close, convert, run, settings

N, H, W = "n", "h", "w"
IMAGE = {"x": (N, 4, H, W)}
PIXELS = {"x": (N, H, W, 4)}
PLANE = ("ho", "wo")
V2 = {**IMAGE, "offset": (N, 24, *PLANE), "mask": (N, 12, *PLANE), "weight": (6, 2, 3, 2)}
V3 = {**PIXELS, "offset": (N, *PLANE, 24), "mask": (N, *PLANE, 12)}
V4 = {**PIXELS, "offset_mask": (N, *PLANE, 40)}
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 3], "dilations": [1, 2], "group": 2}
LEVELS = {"value": (N, 60, 2, 4), "spatial_shapes": [[6, 8], [3, 4]], "starts": [0, 48]}
EVEN = {**LEVELS, "locations": (N, H, 2, 2, 3, 2), "weights": (N, H, 2, 6)}
UNEVEN = {**LEVELS, "locations": (N, H, 2, 5, 2), "weights": (N, H, 2, 5)}
FROM_OFFSETS = "DeformableAttentionFromOffsets"
GRID = {"grid": (N, *PLANE, 2)}

# With them, an input of 8x9 gives an output of 4x3.
PADDINGS = [{"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}, {"pads": [0, 2, 1, 0]}]
CASES = [
    *(
        (op_type, inputs, WINDOW | padding)
        for op_type, inputs in (("DCNv2", V2), ("DCNv3", V3), ("DCNv4", V4))
        for padding in PADDINGS
    ),
    ("DCNv2", V2, WINDOW | PADDINGS[2] | {"border": "clamp_inside"}),
    ("DCNv3", V3, WINDOW | PADDINGS[1] | {"softmax": 1, "offset_scale": 1.5}),
    ("DeformableAttention", EVEN, {"softmax": 1}),
    ("DeformableAttention", UNEVEN, {"points": [2, 3], "border": "clamp"}),
    ("DeformableAttention", UNEVEN, {"points": [0, 5]}),
    (FROM_OFFSETS, {**EVEN, "reference": (N, H, 2, 2)}, {}),
    (FROM_OFFSETS, {**EVEN, "reference": (1, H, 1, 4)}, {"softmax": 1}),
    (FROM_OFFSETS, {**UNEVEN, "reference": (N, H, 1, 2)}, {"points": [2, 3]}),
    (FROM_OFFSETS, {**UNEVEN, "reference": (N, H, 2, 4)}, {"points": [2, 3], "box_scale": 0.3}),
    ("Sample", {**IMAGE, **GRID}, {}),
    ("Sample", {**IMAGE, **GRID}, {"border": "clamp_inside"}),
    ("Sample", {**IMAGE, **GRID}, {"border": "clamp_inside", "align_corners": 1}),
    ("Sample", {**PIXELS, **GRID}, {"border": "clamp", "layout": "nhwc"}),
]


@pytest.mark.parametrize("opset", [16, 19])
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(("op_type", "tensors", "attributes"), CASES)
def test_standard_form(op_type, tensors, attributes, dynamic, opset):
    g, sizes, inputs = Graph(opset), {N: 3, H: 8, W: 9, "ho": 4, "wo": 3}, []
    for name, shape in tensors.items():
        if isinstance(shape, list):
            inputs.append(shape)
            continue
        array = g.noise(*(sizes.get(size, size) for size in shape))
        declared = [size if dynamic or size == N else sizes.get(size, size) for size in shape]
        inputs.append(array if name == "weight" else g.input(name, array, declared))
    model = g.model(g.node(op_type, inputs, attributes, DOMAIN))
    expected = run(model, g.feeds)
    assert_close(run(convert(model), g.feeds), expected)
    standard = convert(model, target="standard", opset=opset)
    assert_close(run(standard, g.feeds, plugin=False), expected)
    empty = {name: array[:0] if len(array) == 3 else array for name, array in g.feeds.items()}
    assert run(standard, empty, plugin=False).shape == expected[:0].shape


def test_precision_is_kept_through_folds_and_dropped_from_the_standard_form():
    g = Graph()
    x, both = g.input("x", g.noise(1, 4, 5, 6)), g.input("both", g.noise(1, 3, 5, 6))
    offset, logits = g.Split(both, [2, 1], axis=1, outputs=2)
    inputs = [x, offset, g.Sigmoid(logits), g.noise(3, 4, 1, 1)]
    y = g.node("DCNv2", inputs, {"precision": "bits8"}, DOMAIN)
    model = g.model(g.Relu(g.Mul(y, np.full((3, 1, 1), 2.0))))
    (node,) = convert(model).graph.node
    assert (node.op_type, settings(node)["precision"]) == ("DCNv2Packed", "bits8")
    standard = convert(model, target="standard")
    assert not any("precision" in settings(node) for node in standard.graph.node)
