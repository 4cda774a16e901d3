"""The plug-in's results against ONNX Runtime's, ONNX's, InternImage's and the reference."""

from importlib import import_module

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.backend.test.case import node as node_cases

from .draws import Draw, draw
from .layers import DATA, ERRORS, RUNTIME, Layer, assert_close, load


@pytest.mark.parametrize(
    ("kind", "count"),
    [("convolution", 250), ("aggregation", 150), ("attention", 60), ("activation", 30)],
)
def test_random_layers_agree_with_the_reference(kind, count):
    for seed in range(count):
        layer, expected = draw(kind, seed)
        actual = layer.run()
        assert actual.dtype == next(iter(layer.inputs.values())).dtype
        assert_close(actual, expected, (seed, layer.op_type, layer.attributes))


def as_ours(standard):
    """A DeformConv layer, moved into our domain."""
    x, w, offset, b, mask = [*standard.inputs.values(), None, None][:5]
    masks = {} if mask is None else {"mask": mask}
    inputs = {"X": x, "offset": offset, **masks, "W": w, "B": b}
    return Layer("DCNv2" if masks else "DeformableConv", inputs, standard.attributes)


@pytest.mark.skipif(RUNTIME < (1, 26), reason="this ONNX Runtime has no DeformConv")
def test_random_layers_agree_with_the_runtimes_deform_conv():
    for seed in range(300):
        rng = Draw(seed)
        window = rng.window(automatic=False)
        inputs, groups, offset_groups = rng.convolution_inputs(window)
        inputs["offset"] += rng.numpy.uniform(0, 1 / 64, inputs["offset"].shape)
        attributes = {name: getattr(window, name) for name in ("strides", "dilations", "pads")}
        attributes |= {
            "kernel_shape": window.kernel,
            "group": groups,
            "offset_group": offset_groups,
        }
        inputs = {name: inputs[name] for name in ("X", "W", "offset", "B", "mask")}
        standard = Layer("DeformConv", inputs, attributes, domain="").astype(np.float32)
        expected = standard.run(load(standard.model(opset=19)))
        assert_close(as_ours(standard).run(), expected, (seed, attributes))


@pytest.mark.parametrize("op_type", ["DeformConv", "Swish", "HardSwish"])
def test_the_onnx_packages_node_cases(op_type):
    # Importing one module records its cases; the public collector would run those of all operators.
    import_module(f"{node_cases.__name__}.{op_type.lower()}")
    cases = [c for c in node_cases._NodeTestCases if len(c.model.graph.node) == 1]
    cases = [c for c in cases if c.model.graph.node[0].op_type == op_type]
    assert cases
    for case in cases:
        (node,), ((arrays, (expected,)),) = case.model.graph.node, case.data_sets
        given = iter(arrays)
        inputs = {f"input{i}": next(given) if name else None for i, name in enumerate(node.input)}
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        layer = Layer(op_type, inputs, attributes)
        if op_type == "DeformConv":
            layer = as_ours(layer)
        if op_type == "DeformConv" and expected.ndim != 4:
            with pytest.raises(ERRORS, match="only 2-D layers"):
                layer.run()
        else:
            assert_close(layer.run(), expected, case.name)


def test_internimage_runs_unchanged():
    path = DATA / "internimage_trtdcnv3.onnx"
    with pytest.raises(ERRORS, match="TRTDCNv3"):
        onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    session, recorded = load(onnx.load(path)), np.load(DATA / "internimage_io.npz")
    (logits,) = session.run(None, {session.get_inputs()[0].name: recorded["image"]})
    np.testing.assert_allclose(logits, recorded["logits"], rtol=0, atol=1e-5)


def test_the_cases_that_internimage_computed():
    cases = np.load(DATA / "dcnv3_cases.npz")
    keys = [f"{stem}_{axis}" for stem in ("kernel", "stride", "pad", "dilation") for axis in "hw"]
    keys += ["group", "group_channels", "remove_center"]
    names = {key.split(".")[0] for key in cases}
    assert names
    for name in names:
        attributes = dict(zip(keys, cases[f"{name}.ints"].tolist(), strict=True))
        attributes["offset_scale"] = float(cases[f"{name}.offset_scale"].item())
        inputs = {role: cases[f"{name}.{role}"] for role in ("x", "offset", "mask")}
        layer = Layer("TRTDCNv3", inputs, attributes, "mmdeploy").astype(np.float32)
        assert_close(layer.run(), cases[f"{name}.y"], name)
