"""Opsets, subgraphs, functions, weight files and input shapes."""

import dcnops
import numpy as np
import onnx
import pytest
from dcnops._graph import saving
from onnx import helper

from ..building import Graph, assert_close, convert, op_types, our_nodes, run
from ..layers import Aggregation, Attention, Convolution


def mmcv(g, inputs):
    return g.node("MMCVDeformConv2d", inputs, {"padding": [1, 1]}, "mmcv")


def dims(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


@pytest.mark.parametrize("opset", [11, 13, 18, 21, 24, onnx.defs.onnx_opset_version()])
def test_opsets(opset):
    layer = Convolution(g := Graph(opset))
    converted = convert(g.model(g.Clip(mmcv(g, layer.inputs("x,offset,weight")), 0.0, 1.0)))
    assert op_types(converted) == {"DeformableConv": 1}
    assert converted.opset_import[0].version == opset
    converted.opset_import[0].version = min(opset, 24)  # ONNX Runtime trails onnx
    assert_close(run(converted, g.feeds), layer.expected("x,offset,weight").clip(0, 1))


def test_old_files_list_their_weights_as_inputs():
    layer = Convolution(g := Graph(11))
    model = g.model(g.Mul(mmcv(g, layer.inputs("x,offset,weight")), 2.0))
    model.ir_version = 3
    weights = model.graph.initializer
    model.graph.input.extend(helper.make_tensor_value_info(t.name, 1, t.dims) for t in weights)
    converted = convert(model)
    assert op_types(converted) == {"DeformableConv": 1}
    assert_close(run(converted, g.feeds), 2 * layer.expected("x,offset,weight"))


@pytest.mark.parametrize(
    ("opset", "operators"),
    [(None, {"DeformConv"}), (22, {"DeformConv"}), (16, {"GridSample", "Conv"})],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_standard_target(opset, operators, dtype):
    layer = Convolution(g := Graph(11, dtype))
    model = g.model(
        g.Squeeze(g.Unsqueeze(mmcv(g, layer.inputs("x,offset,weight")), axes=[0]), axes=[0])
    )
    converted = convert(model, target="standard", opset=opset)
    assert set(op_types(converted)) & {"DeformConv", "GridSample", "Conv"} == operators
    assert_close(run(converted, g.feeds, plugin=False), layer.expected("x,offset,weight"))


@pytest.mark.parametrize("opset", [16, 18])
def test_operators_that_onnx_cannot_step_down(opset):
    layer = Convolution(g := Graph(20))
    y = g.Gelu(g.Gelu(g.Pad(layer.standard(), [0, 0, 1, 1] * 2)), approximate="tanh")
    y = g.Resize(y, "", [1.0, 1.0, 2.0, 2.0], mode="linear", antialias=0)
    y = g.GridSample(
        g.Split(y, axis=1, num_outputs=2, outputs=2)[1], g.noise(2, 3, 4, 2), mode="linear"
    )
    converted = convert(model := g.model(y), target="standard", opset=opset)
    assert_close(run(converted, g.feeds, plugin=False), run(model, g.feeds))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opset": 9}, "opset must be from 11"),
        ({"target": "fast"}, "target must be"),
        ({"border": "wrap"}, "border must be"),
        ({"input_order": ("x", "x", "weight")}, "input order must name"),
        ({"input_shapes": {"y": (1,)}}, "no input 'y': the model's inputs are x, offset, mask"),
        ({"input_shapes": {"x": (2, 12, 7)}}, "does not fit"),
        ({"input_shapes": {"x": (1, 12, 7, 9)}}, "does not fit"),
        ({"input_shapes": {"x": (0, 12, 7, 9)}}, "positive sizes"),
    ],
)
def test_bad_options(foreign, options, message):
    with pytest.raises(dcnops.ModelError, match=message):
        dcnops.convert(foreign[1], **options)


def test_dynamic_shapes_stay_dynamic_unless_fixed():
    layer = Convolution(g := Graph())
    x = g.input("x", layer.arrays["x"], ["n", 12, "h", "w"])
    y = mmcv(g, [x, g.Conv(x, g.noise(18, 12, 1, 1)), layer.arrays["weight"]])
    model = g.model(y)
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(y, 1, ["n", 6, "a", "b"]))
    for shapes, expected_input, expected_output in [
        (None, ["n", 12, "h", "w"], ["n", 6, "a", "b"]),
        ({"x": (None, 12, 5, 4)}, ["n", 12, 5, 4], ["n", 6, 5, 4]),
        ({"x": (3, 12, 5, 4)}, [3, 12, 5, 4], [3, 6, 5, 4]),
    ]:
        converted = convert(model, input_shapes=shapes)
        assert dims(converted.graph.input[0]) == expected_input
        assert dims(converted.graph.output[0]) == expected_output
        assert run(converted, {"x": g.noise(3, 12, 5, 4)}).shape == (3, 6, 5, 4)


def test_branches():
    g, then, otherwise = Graph(), Graph(prefix="then/"), Graph(prefix="else/", seed=1)
    layer, attention = Convolution(then), Attention(otherwise)
    branches = {
        "then_branch": then.finish(then.Relu(mmcv(then, layer.inputs("x,offset,weight")))),
        "else_branch": otherwise.finish(attention.as_grid_sample()),
    }
    for branch in (then, otherwise):  # a branch reads its inputs from outside
        branch.proto.ClearField("input")
        for item in branch.feeds.items():
            g.input(*item)
    converted = convert(g.model(g.If(g.input("which", np.array(True)), **branches)))
    assert op_types(converted) == {"If": 1, "DeformableConv": 1, "DeformableAttention": 1}
    assert_close(run(converted, g.feeds), np.maximum(layer.expected("x,offset,weight"), 0))
    assert_close(run(converted, {**g.feeds, "which": np.array(False)}), attention.expected())


def test_loop():
    g, body = Graph(), Graph(prefix="body/")
    layer = Convolution(g, channels=6)
    x, offset, weight = layer.inputs("x,offset,weight")
    body.input("step", np.array(0))
    going, state = body.input("going", np.array(True)), body.input("state", layer.arrays["x"])
    body.proto.output.append(helper.make_tensor_value_info(body.Identity(going), 9, []))
    model = g.model(g.Loop(2, "", x, body=body.finish(mmcv(body, [state, offset, weight]))))
    expected = layer.expected("x,offset,weight", x=layer.expected("x,offset,weight"))
    assert_close(run(convert(model), g.feeds), expected)
    assert_close(run(convert(model, target="standard"), g.feeds, plugin=False), expected)


def test_functions():
    layer = Aggregation(g := Graph())
    node = helper.make_node("TRTDCNv3", "abc", "d", domain="mmdeploy", **layer.attributes())
    (scale,) = (attribute for attribute in node.attribute if attribute.name == "offset_scale")
    scale.CopyFrom(onnx.AttributeProto(name=scale.name, type=scale.type, ref_attr_name="scale"))
    opsets = [helper.make_opsetid("mmdeploy", 1)]
    inputs = layer.inputs()
    model = g.model(*(g.node("Block", inputs, {"scale": s}, "local") for s in (1.0, 2.0)))
    model.functions.append(
        helper.make_function("local", "Block", "abc", "d", [node], opsets, ["scale"])
    )
    for layer.scale, actual in zip((1.0, 2.0), run(convert(model), g.feeds), strict=True):
        assert_close(actual, layer.expected())


def test_weight_files(foreign, tmp_path, command, monkeypatch):
    layer, model = foreign
    expected = np.maximum(layer.expected(), 0)
    (folder := tmp_path / "out").mkdir()
    onnx.save(model, source := tmp_path / "in.onnx", save_as_external_data=True, location="ä b.bin")
    assert_close(dcnops.InferenceSession(source).run(None, layer.g.feeds)[0], expected)
    with pytest.raises(dcnops.ModelError, match="pass the model's path"):
        dcnops.convert(onnx.load(source, load_external_data=False))
    assert "part of the input" in command("convert", source, "-o", tmp_path / "ä b.bin").stderr

    for limit, files in ((saving.MAX_EMBEDDED_BYTES, 1), (1000, 2)):
        monkeypatch.setattr(saving, "MAX_EMBEDDED_BYTES", limit)
        assert command("convert", source, "-o", folder / "m.onnx").exit_code == 0
        assert len(list(folder.iterdir())) == files
        assert_close(run(onnx.load(folder / "m.onnx"), layer.g.feeds), expected)
    assert dcnops.verify(source, folder / "m.onnx").passed


def test_the_rest_of_the_model_is_kept(foreign):
    model = foreign[1]
    helper.set_model_props(model, {"names": "{0: 'cat'}"})
    model.doc_string = model.producer_name = "mine"
    converted = convert(model)
    assert len(our_nodes(converted)) == 1
    for field in ("metadata_props", "doc_string", "producer_name", "ir_version"):
        assert getattr(converted, field) == getattr(model, field)
    assert (converted.graph.input, converted.graph.output) == (
        model.graph.input,
        model.graph.output,
    )


@pytest.mark.parametrize(("opset", "ir_version"), [(16, 8), (19, 9), (21, 10)])
def test_the_ir_version_rises_with_the_opset(foreign, opset, ir_version):
    foreign[1].ir_version = 7
    for target in ("plugin", "standard"):
        assert convert(foreign[1], target=target, opset=opset).ir_version == ir_version


def test_a_change_of_opset_does_not_name_the_members_of_a_sequence_alike():
    g = Graph(17)
    parts = g.SplitToSequence(g.input("x", g.noise(2, 9)), [2, 7], axis=1)
    converted = dcnops.convert(
        g.model(*(g.Relu(g.SequenceAt(parts, at)) for at in (0, 1))), opset=21
    )
    declared = (*converted.graph.value_info, *converted.graph.output)
    assert not any(isinstance(size, str) for value in declared for size in dims(value))
