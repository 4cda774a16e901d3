"""The standard form of each of our nodes against the plug-in, at sizes that it was not told."""

import dcnops
import numpy as np
import onnx
import pytest

from ..building import DOMAIN, Graph, assert_close, convert, op_types, run, settings
from ..optimisers import EXACT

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


SIZES = {N: 3, H: 8, W: 9, "ho": 4, "wo": 3}
AVOIDED = {"Sum", "IsNaN", "ReduceProd"}


def build(op_type, tensors, attributes, opset, dynamic=tuple(SIZES), sizes=SIZES):
    """A model of one node, in which the axes named in `dynamic` are, and its feeds."""
    g, inputs = Graph(opset), []
    for name, shape in tensors.items():
        if isinstance(shape, list):
            inputs.append(shape)
            continue
        array = g.noise(*(sizes.get(size, size) for size in shape))
        declared = [size if size in dynamic else sizes.get(size, size) for size in shape]
        inputs.append(array if name == "weight" else g.input(name, array, declared))
    return g.model(g.node(op_type, inputs, attributes, DOMAIN)), g.feeds


@pytest.mark.parametrize(("opset", "dynamic"), [(11, SIZES), (16, SIZES), (19, [N])])
@pytest.mark.parametrize("case", CASES)
def test_standard_form(case, opset, dynamic):
    model, feeds = build(*case, opset, dynamic)
    expected = run(model, feeds)
    assert_close(run(convert(model), feeds, plugin=False), expected)
    standard = convert(model, target="standard", opset=opset)
    assert not op_types(standard).keys() & AVOIDED
    assert_close(run(standard, feeds, plugin=False), expected)
    empty = {name: array[:0] if len(array) == 3 else array for name, array in feeds.items()}
    assert run(standard, empty, plugin=False).shape == expected[:0].shape


@pytest.mark.parametrize("opset", [11, 16])
@pytest.mark.parametrize("case", CASES)
def test_a_static_form_is_plain(case, opset):
    model, feeds = build(*case, opset, dynamic=())
    standard = convert(model, target="standard", opset=opset)
    onnx.checker.check_model(standard, full_check=True)
    assert not op_types(standard).keys() & {"Shape", "Range", "ConstantOfShape"}
    ranks = [len(value.type.tensor_type.shape.dim) for value in standard.graph.value_info]
    assert max(ranks, default=4) == 4
    assert_close(run(standard, feeds, plugin=False), run(model, feeds))


@pytest.mark.parametrize("opset", [11, 16])
@pytest.mark.parametrize(
    ("op_type", "tensors", "attributes", "result"),
    [
        ("DCNv3", V3 | {"x": (N, H, W, "c")}, WINDOW | PADDINGS[2], (N, 4, 3, "c")),
        (
            FROM_OFFSETS,
            EVEN | {"value": (N, 60, 2, "c"), "reference": (N, H, 2, 2)},
            {},
            (N, H, "2c"),
        ),
        ("Sample", {"x": (N, "c", H, W), **GRID}, {}, (N, "c", *PLANE)),
    ],
)
def test_empty_channels_and_queries(op_type, tensors, attributes, result, opset):
    for axis in [size.lstrip("2") for size in result if isinstance(size, str)]:
        for dynamic in ([axis], [*SIZES, "c"]):
            sizes = SIZES | {"c": 4, "2c": 8 * (axis != "c"), axis: 0}
            model, feeds = build(op_type, tensors, attributes, opset, dynamic, sizes)
            standard = convert(model, target="standard", opset=opset)
            expected = tuple(sizes.get(size, size) for size in result)
            assert run(standard, feeds, plugin=False).shape == expected


@pytest.mark.parametrize("opset", [12, 16])
@pytest.mark.parametrize("case", [CASES[at] for at in (1, 9, 10, 15, 20)])
def test_optimisers_keep_the_answer(case, opset):
    for dynamic in ((), [N]):
        model, feeds = build(*case, opset, dynamic)
        standard, expected = (
            dcnops.convert(model, target="standard", opset=opset),
            run(model, feeds),
        )
        output = onnx.helper.make_tensor_value_info("", 1, [None] * expected.ndim)
        standard.graph.output[0].type.CopyFrom(output.type)  # onnxsim needs its rank
        for optimise in EXACT.values():
            assert_close(run(optimise(standard, feeds), feeds, plugin=False), expected)


def test_gathers_on_a_large_map_survive_float16():
    tensors = {"x": (1, 4, 160, 160), "offset": (1, 18, 160, 160), "weight": (4, 4, 3, 3)}
    model, feeds = build("DeformableConv", tensors, {"pads": [1] * 4}, 13)
    standard = convert(model, target="standard", opset=13)
    # ONNX Runtime would keep float between its float16 nodes, so each result is rounded here.
    floats = {v.name for v in standard.graph.value_info if v.type.tensor_type.elem_type == 1}
    g = Graph(13, prefix="half/")
    for node in standard.graph.node:
        node.input[:] = [
            g.Cast(g.Cast(name, to=10), to=1) if name in floats else name for name in node.input
        ]
        g.proto.node.append(node)
    standard.graph.ClearField("node")
    standard.graph.node.extend(g.proto.node)
    expected = run(model, feeds)
    assert 1e-4 < np.std(run(standard, feeds, plugin=False) - expected) / np.std(expected) < 3e-3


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
