"""With every size known, --target standard leaves no arithmetic on shapes."""

import re
from pathlib import Path

import dcnops
import numpy as np
import onnx
import pytest

from ..building import Graph, assert_close, convert, op_types, run
from ..layers import Convolution

EXPORTS = Path(__file__).parents[1] / "exports"
DYNAMIC = ("n", 4, "h", "w")


def static(model, feeds, **options):
    shapes = {name: array.shape for name, array in feeds.items()}
    result = convert(model, target="standard", input_shapes=shapes, **options)
    onnx.checker.check_model(result, full_check=True)
    assert not op_types(result).keys() & {"Shape", "Size", "Range", "ConstantOfShape", "If"}
    declared = {value.name: value for value in (*result.graph.value_info, *result.graph.output)}
    for name in (name for node in result.graph.node for name in node.output):
        assert all(dim.dim_value for dim in declared[name].type.tensor_type.shape.dim)
    return result


@pytest.mark.parametrize("opset", [12, 16])
@pytest.mark.parametrize("path", sorted(EXPORTS.glob("*.onnx")), ids=lambda path: path.stem)
def test_real_exports(path, opset):
    model, feeds = onnx.load(path), {"x": Graph().noise(2, 32, 16, 24)}
    assert_close(run(static(model, feeds, opset=opset), feeds, plugin=False), run(model, feeds))


@pytest.mark.parametrize("opset", [12, 13, 18])
def test_operators_that_onnx_infers_nothing_for(opset):
    g = Graph(opset)
    x = g.MeanVarianceNormalization(g.input("x", g.noise(2, 4, 5, 3), DYNAMIC))
    model = g.model(g.Where(g.And(g.GreaterOrEqual(x, -0.5), g.LessOrEqual(x, 0.5)), x, 0.0))
    result = convert(model, target="standard", input_shapes={"x": (2, 4, 5, 3)})
    assert_close(run(result, g.feeds), run(model, g.feeds))


def test_the_file_does_not_swell():
    g = Graph(19)
    x = g.input("x", g.noise(1, 4, 300, 200), DYNAMIC)
    ones = g.ConstantOfShape(g.Shape(x), value=onnx.numpy_helper.from_array(np.float32([1.5])))
    ramp = g.Expand(g.Cast(g.Range(0, g.Gather(g.Shape(x), 3), 1), to=1), g.Shape(x))
    count = g.Reshape(g.Cast(g.Range(0, g.Size(x), 1), to=1), g.Shape(x))
    y = g.Add(g.Mul(x, ones), g.Add(ramp, g.Mul(count, 1e-3)))
    y = g.DeformConv(y, g.noise(4, 4, 3, 3), g.Conv(x, g.noise(18, 4, 3, 3)))
    model = g.model(y)
    for opset in (12, 16):
        result = static(model, g.feeds, opset=opset)
        assert result.ByteSize() < 150_000
        assert_close(run(result, g.feeds, plugin=False), run(model, g.feeds))


def test_quantised_weights_stay_quantised():
    g = Graph(17)
    weight = g.DequantizeLinear(np.arange(12, dtype=np.int8).reshape(3, 4), 0.1)
    model = g.model(g.MatMul(g.input("x", g.noise(2, 4), ("n", 4)), g.Transpose(weight)))
    assert op_types(static(model, g.feeds))["DequantizeLinear"] == 1


@pytest.mark.parametrize("batch", [1, 2])
def test_a_branch_on_a_size_is_inlined(batch):
    g, then, otherwise = Graph(17), Graph(prefix="inner/"), Graph(prefix="inner/")
    x = g.input("x", g.noise(batch, 4, 5, 6), DYNAMIC)
    is_single, unused = g.Equal(g.Gather(g.Shape(x), 0), 1), g.Neg(x)
    branches = {
        "then_branch": then.finish(then.Squeeze(x, [0]), then.Cast(then.Shape(x), to=1)),
        "else_branch": otherwise.finish(otherwise.Mul(unused, 2.0), otherwise.Relu(x)),
    }
    model = g.model(*g.If(is_single, outputs=2, **branches))
    result = static(model, g.feeds)
    assert op_types(result)["Neg"] == batch - 1
    for pair in zip(run(result, g.feeds), run(model, g.feeds), strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("is_read", [False, True])
def test_nested_branches(is_read):
    def branch(g, depth):
        halves = {}
        for name, factor in (("then_branch", 2.0), ("else_branch", 3.0)):
            inner = Graph(prefix=f"{g.prefix}{name}/")
            halves[name] = inner.finish(inner.Mul(branch(inner, 0) if depth else "x", factor))
        return g.If(g.Equal(g.Size("x"), 3 + depth), **halves)

    g = Graph(17)
    x = g.input("x", g.noise(3), ["n"])
    y = branch(g, 1)
    result = static(g.model(y if is_read else g.Mul(x, 6.0)), g.feeds)
    assert_close(run(result, g.feeds), 6 * g.feeds["x"])


def test_a_default_that_can_be_overridden_is_not_folded():
    g = Graph(17)
    model = g.model(g.Add(g.input("x", g.noise(3)), g.Neg([1.0, 2.0, 3.0])))
    model.graph.input.append(onnx.helper.make_tensor_value_info("constant0", 1, [3]))
    feeds = g.feeds | {"constant0": g.noise(3)}
    assert_close(run(static(model, g.feeds), feeds), run(model, feeds))


def test_a_default_of_another_size_keeps_its_input_dynamic():
    g = Graph(17)
    x, y = (g.input(name, g.noise(2, 3), ("n", 3)) for name in "xy")
    model = g.model(g.Add(x, y))
    model.graph.initializer.append(onnx.numpy_helper.from_array(g.noise(1, 3), "y"))
    result, feeds = dcnops.convert(model, input_shapes={"x": (2, 3)}), {"x": g.feeds["x"]}
    assert_close(run(result, feeds), run(model, feeds))
    with pytest.raises(dcnops.ModelError, match="input 'y' stays unknown: it has a default"):
        dcnops.convert(model, target="standard", input_shapes={"x": (2, 3)})


def test_an_input_that_stays_unknown_is_named(command, tmp_path):
    g = Graph(17)
    x, y = (g.input(name, g.noise(2, 3), (f"{name}s", 3)) for name in "xy")
    onnx.save(model := g.model(g.Concat(x, y, axis=0)), source := tmp_path / "in.onnx")
    options = ["--target", "standard", "--input-shape", "x=2,3"]
    result = command("convert", source, "-o", tmp_path / "out.onnx", *options)
    assert result.exit_code == 2 and "input 'y' stays unknown" in result.stderr
    assert list(tmp_path.iterdir()) == [source]
    wanted = convert(model, target="standard", input_shapes={"x": (2, 3), "y": (None, 3)})
    assert run(wanted, g.feeds | {"y": g.noise(5, 3)}).shape == (7, 3)


def test_a_size_that_follows_from_data_is_named():
    layer = Convolution(g := Graph(19))
    model = g.model(g.Cast(g.NonZero(g.Relu(layer.standard())), to=1))
    shapes = {"x": g.feeds["x"].shape}
    with pytest.raises(dcnops.ModelError, match=r"NonZero 'NonZero\d' gives stays unknown"):
        dcnops.convert(model, target="standard", input_shapes=shapes)
    fixed = convert(model, target="plugin", input_shapes=shapes)
    assert_close(run(convert(fixed, target="standard"), g.feeds), run(model, g.feeds))


def test_the_commands_of_the_edge_page(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    g = Graph(19)
    x = g.input("x", g.noise(1, 3, 8, 9), ("n", 3, "h", "w"))
    y = g.DeformConv(x, g.noise(2, 3, 3, 3), g.Conv(x, g.noise(18, 3, 3, 3)))
    onnx.save(g.model(y), "model.onnx")
    page = (Path(__file__).parents[4] / "docs" / "edge.md").read_text()
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        assert command(*line.split()[1:]).exit_code == 0
    assert op_types(onnx.load("npu.onnx"))["Gather"] == 4
