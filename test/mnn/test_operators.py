"""Single nodes through MNN's converter and loader, and what the adapter refuses."""

import numpy as np
import pytest
from onnx import helper
from support import MnnError, check, edit, normal, one_node, run_mnn, to_mnn

COMPUTE_SIZE_ERROR = 3  # MNN's code for a failed shape inference


def conv_inputs(**changes):
    return {
        "x": normal(1, 4, 5, 6),
        "offset": normal(1, 18, 5, 6, scale=2),
        "mask": normal(1, 9, 5, 6),
        "w": normal(3, 4, 3, 3),
        "b": normal(3),
    } | changes


def check_node(folder, op_type, inputs, constants=(), **attributes):
    model = one_node(op_type, inputs, constants, **attributes)
    feed = {name: array for name, array in inputs.items() if name not in constants}
    check(model, to_mnn(model, folder), feed)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("channels", [3, 4, 8, 12])
def test_the_base_case(tmp_path, channels, packed):
    scales = np.arange(1, channels + 1, dtype=np.float32).reshape(1, -1, 1, 1)
    feed = {"x": np.arange(1, 10, dtype=np.float32).reshape(3, 3) * scales}
    constants = {
        "offset": np.zeros((1, 18, 3, 3), np.float32),
        "mask": np.ones((1, 9, 3, 3), np.float32),
        "w": np.ones((1, channels, 3, 3), np.float32),
    }
    model = one_node("DCNv2", feed | constants, constants, pads=[1] * 4)
    if packed:  # MNN pools in NC4HW4. This one changes no value.
        model.graph.node[0].input[0] = "pooled"
        model.graph.node.insert(
            0, helper.make_node("MaxPool", ["x"], ["pooled"], kernel_shape=[1, 1], strides=[1, 1])
        )
    (actual,) = run_mnn(to_mnn(model, tmp_path), feed)
    base = np.float32([[12, 21, 16], [27, 45, 33], [24, 39, 28]])
    np.testing.assert_array_equal(actual[0, 0], base * scales.sum())


@pytest.mark.parametrize(
    "attributes",
    [
        {"border": "clamp", "activation": "leaky_relu", "activation_alpha": 0.3},
        {"border": "clamp_inside", "mask_logits": 1},
        {"activation": "clip", "activation_alpha": 0.0, "activation_beta": 2.0},
    ],
)
def test_a_convolution_s_attributes(tmp_path, attributes):
    inputs = conv_inputs(offset=normal(1, 36, 3, 5, scale=2), mask=normal(1, 18, 3, 5))
    window = {"pads": [2, 1, 0, 2], "strides": [2, 1], "dilations": [1, 2]}
    check_node(tmp_path, "DCNv2", inputs, ["w", "b"], **window, **attributes)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("op_type", ["DCNv2Packed", "DCNv4"])
def test_both_layouts(tmp_path, op_type, layout):
    inputs = {"x": normal(2, 4, 5, 6), "offset_mask": normal(2, 27, 5, 6)}
    if layout == "nhwc":
        inputs = {name: array.transpose(0, 2, 3, 1).copy() for name, array in inputs.items()}
    if op_type == "DCNv4":
        window = {"kernel_h": 3, "kernel_w": 3, "pad_h": 1, "pad_w": 1}
        check_node(tmp_path, op_type, inputs, layout=layout, **window)
    else:
        inputs["w"] = normal(3, 4, 3, 3)
        check_node(tmp_path, op_type, inputs, ["w"], layout=layout, pads=[1] * 4)


def test_dcnv3_may_give_half_of_a_pair(tmp_path):
    inputs = {"x": normal(1, 5, 6, 4), "offset": normal(1, 5, 2, 18), "mask": normal(1, 5, 2, 9)}
    window = {"kernel_h": 3, "kernel_w": 3, "pad_h": 1, "stride_w": 2}
    path = to_mnn(one_node("DCNv3", inputs, group_channels=0, **window), tmp_path)
    check(one_node("DCNv3", inputs, pad_w=0, stride_h=1, **window), path, inputs)


def test_weights_that_are_inputs_are_packed_on_each_run(tmp_path):
    model = one_node("DCNv2", conv_inputs(), pads=[1] * 4)
    check(model, to_mnn(model, tmp_path), conv_inputs(), conv_inputs())


@pytest.mark.parametrize(("samples", "attributes"), [((2, 3), {}), ((5,), {"points": [3, 2]})])
def test_attention(tmp_path, samples, attributes):
    inputs = {
        "value": normal(2, 24, 3, 5),
        "shapes": np.int64([[3, 6], [2, 3]]),
        "starts": np.int64([0, 18]),
        "locations": normal(2, 7, 3, *samples, 2, scale=0.3) + np.float32(0.5),
        "weights": normal(2, 7, 3, *samples),
    }
    constants = ["shapes", "starts"]
    check_node(tmp_path, "DeformableAttention", inputs, constants, softmax=1, **attributes)


def test_swish_and_hard_swish(tmp_path):
    feed = {"x": normal(3, 37, scale=3)}
    check_node(tmp_path, "Swish", feed, alpha=1.5)

    # The converter gives HardSwish to MNN's own operator, so only a hand-built graph has ours.
    path = to_mnn(one_node("Swish", feed), tmp_path)
    edit(path, lambda ops: ops[-1]["main"].update(type="dcnops.HardSwish"))
    check(one_node("HardSwish", feed), path, feed)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"w": normal(3, 36)}, "W: must be of rank 4"),
        ({"x": np.zeros((1, 4, 5, 6), np.int32)}, "X: must hold float32"),
    ],
)
def test_a_wrong_tensor_is_an_error_with_a_reason(tmp_path, changes, reason):
    inputs = conv_inputs(**changes)
    path = to_mnn(one_node("DCNv2", inputs, ["w", "b"], pads=[1] * 4), tmp_path)
    with pytest.raises(MnnError, match=f"(?s)code {COMPUTE_SIZE_ERROR}: .*dcnops: DCNv2: {reason}"):
        run_mnn(path, inputs)


def test_a_truncated_file_does_not_load(tmp_path):
    path = to_mnn(one_node("DCNv2", conv_inputs(), ["w"], pads=[1] * 4), tmp_path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(MnnError, match=r"code 100: (?s:.*)[Ii]nvalid"):
        run_mnn(path, conv_inputs())


def test_a_workspace_that_mnn_cannot_give_is_an_error(tmp_path):
    # The workspace holds a copy of this image of 2 GB. The resize fails before it is filled.
    side = 2**14
    inputs = {"x": normal(1, 1, 1, 1), "offset": normal(1, 2, 1, 1), "w": normal(1, 2, 1, 1)}
    model = one_node("DeformableConv", inputs, ["w"], strides=[side, side])
    model.graph.node[0].input[0] = "large"
    model.graph.node.insert(0, helper.make_node("Expand", ["x", "shape"], ["large"]))
    model.graph.initializer.append(helper.make_tensor("shape", 7, [4], [1, 2, side, side]))
    with pytest.raises(MnnError, match="dcnops: DeformableConv: workspace: needs"):
        run_mnn(to_mnn(model, tmp_path), inputs)
