"""Nodes on tensors in NC4HW4, and in the float16 of Precision_Low."""

import numpy as np
import pytest
from support import LOW, NORMAL, MnnError, check, edit, normal, one_node, run_mnn, to_mnn

PADS = {"pads": [1] * 4}
WINDOW = {"kernel_h": 3, "kernel_w": 3, "pad_h": 1, "pad_w": 1, "layout": "nchw"}
WEIGHTS = {"w": (11, 13, 3, 3), "b": (11,)}


def image(channels):
    return (2, channels, 9, 7)


def offset_layer(outputs):
    return {"offset_w": (outputs, 13, 3, 3), "offset_b": (outputs,)}


# Of each kind: its images, which no block divides, its other inputs and its attributes.
NODES = {
    "DeformableConv": ({"x": image(13), "offset": image(18)}, WEIGHTS, PADS),
    "DCNv2": ({"x": image(13), "offset": image(18), "mask": image(9)}, WEIGHTS, PADS),
    "DCNv2Packed": ({"x": image(13)}, {"offset_mask": image(27)} | WEIGHTS, PADS),
    "DeformableConvModule": ({"x": image(13)}, offset_layer(18) | WEIGHTS, PADS),
    "DCNv2Module": ({"x": image(13)}, offset_layer(27) | WEIGHTS, PADS),
    "DCNv3": ({"x": image(13), "offset": image(18), "mask": image(9)}, {}, WINDOW),
    "DCNv4": ({"x": image(13), "offset_mask": image(27)}, {}, WINDOW),
    "Sample": ({"x": image(3)}, {"grid": (2, 5, 6, 2)}, {"align_corners": 1}),
    "Swish": ({"x": image(13)}, {}, {"alpha": 1.5}),
}


def prepared(folder, kind, reformatted, data_format="NC4HW4", **changes):
    """The model, its file and its feed. Float16 holds every value exactly."""
    images, others, attributes = NODES[kind]
    inputs = {
        name: normal(*shape, scale=0.2 if name.endswith("w") else 1).astype("f2").astype("f4")
        for name, shape in (images | others).items()
    }
    constants = [name for name in inputs if name.endswith(("w", "b"))]
    model = one_node(kind, inputs, constants, **(attributes | changes))

    def reformat(ops):
        for name in reformatted:
            next(op for op in ops if op["name"] == name)["main"]["dformat"] = data_format

    edit(path := to_mnn(model, folder), reformat)
    return model, path, {name: inputs[name] for name in inputs if name not in constants}


@pytest.mark.parametrize("in_blocks", [False, True])
@pytest.mark.parametrize("kind", NODES)
def test_a_node_takes_what_the_backend_stores(tmp_path, kind, in_blocks):
    model, path, feed = prepared(tmp_path, kind, NODES[kind][0] if in_blocks else [])
    check(model, path, feed, precision=NORMAL)
    check(model, path, feed, precision=LOW, half_tolerance=1e-3)


def test_so_does_the_reference_behind_a_window_that_the_kernels_refuse(tmp_path):
    far = 2**24 - 1
    window = {"dilations": [far, 1], "pads": [far, 1, far, 1]}
    model, path, feed = prepared(tmp_path, "DCNv2", ["x", "offset", "mask"], **window)
    # The outer rows miss the image as well from a distance at which float32 is exact.
    for attribute in model.graph.node[0].attribute:
        attribute.ints[:] = [min(value, 64) for value in attribute.ints]
    check(model, path, feed, precision=NORMAL)
    check(model, path, feed, precision=LOW, half_tolerance=1e-3)


def test_attention_takes_float16(tmp_path):
    constants = {"shapes": np.int64([[3, 6], [2, 3]]), "starts": np.int64([0, 18])}
    value, locations, weights = (
        normal(*shape, scale=0.5).astype("f2").astype("f4")
        for shape in [(2, 24, 3, 5), (2, 7, 3, 2, 3, 2), (2, 7, 3, 2, 3)]
    )
    inputs = {"value": value} | constants | {"locations": locations, "weights": weights}
    model = one_node("DeformableAttention", inputs, constants, softmax=1)
    feed = {name: inputs[name] for name in inputs if name not in constants}
    check(model, to_mnn(model, tmp_path), feed, precision=LOW, half_tolerance=1e-3)


@pytest.mark.parametrize(
    ("kind", "name", "data_format", "reason"),
    [
        ("DCNv2", "x", "NHWC", "X: has the format NHWC"),
        ("DCNv2Packed", "offset_mask", "NC4HW4", "offset_mask: must be dense"),
        ("Sample", "grid", "NC4HW4", "grid: must be dense"),
    ],
)
def test_a_format_that_cannot_be_served_is_refused(tmp_path, kind, name, data_format, reason):
    _, path, feed = prepared(tmp_path, kind, [name], data_format)
    with pytest.raises(MnnError, match=f"dcnops: {kind}: {reason}"):
        run_mnn(path, feed)
