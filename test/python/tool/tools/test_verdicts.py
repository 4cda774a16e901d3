"""`verify` passes nothing that it did not compare, and no tie fails a correct model."""

import json

import dcnops
import numpy as np
import onnx
import pytest
from dcnops._tools import intermediates
from dcnops._tools.verification import narrowing

from ..building import Graph, assert_close, convert, our_nodes, run, settings
from ..optimisers import ROUNDING
from ..sessions import kernels
from ..speller import Speller
from ..spellings import LAYERS


def ending(finish, factor=1.0, size=12):
    """x * factor, and then what `finish` makes of it."""
    g = Graph()
    outputs = finish(g, g.Mul(g.input("x", g.noise(size)), factor))
    model = g.model(*([outputs] if isinstance(outputs, str) else outputs))
    for output in model.graph.output:
        output.ClearField("type")
    return model


@pytest.mark.parametrize("filler", [np.nan, np.inf])
def test_an_output_without_a_number_fails(filler):
    model = ending(lambda g, x: [g.Add(x, filler), g.Relu(x)])
    saved = dict(zip((out.name for out in model.graph.output), run(model, {"x": X}), strict=True))
    for result in (dcnops.verify(model, model), dcnops.verify(model, saved, inputs={"x": X})):
        assert not result.passed and "no number was compared" in result.warnings[0]


X = np.linspace(0.1, 0.9, 12, dtype=np.float32)


def test_a_mask_is_counted_and_does_not_widen_the_range():
    def masked(g, x):
        return g.Add(x, [-np.inf, -1e9] + [0.0] * 10)

    result = dcnops.verify(ending(masked), ending(masked))
    assert result.passed and "in 1 of its 12 values" in result.warnings[0]
    assert not dcnops.verify(ending(masked), ending(masked, 1.1)).passed


@pytest.mark.parametrize(
    "finish",
    [
        lambda g, x: g.Relu(g.Sub(x, 9.0)),
        lambda g, x: g.NonZero(g.Greater(x, 9.0)),
        lambda g, x: g.ArgMax(x),
    ],
)
def test_outputs_that_say_nothing_leave_it_to_the_layers(finish):
    result = dcnops.verify(ending(finish), ending(finish))
    assert result.passed and "empty or constant" in result.warnings[0]
    result = dcnops.verify(ending(finish), ending(finish, 1.1))
    assert (result.passed, result.first_difference) == (False, "Mul0 (Mul)")
    assert not dcnops.verify(ending(finish, np.nan), ending(finish, np.nan)).passed


def test_empty_saved_outputs_prove_nothing():
    model = ending(lambda g, x: g.NonZero(g.Greater(x, 9.0)))
    assert not dcnops.verify(model, {"y": np.zeros((1, 0))}, inputs={"x": X}).passed


def test_rounding_in_a_flat_output_passes():
    def flat(sign):
        return ending(lambda g, x: g.Add(g.Mul(x, 0.0), 1 + sign * 2e-7 * X))

    assert dcnops.verify(flat(1), flat(-1)).passed


def detector(choose, sign, scores=None, shift=0.0):
    """Rows that are chosen by scores which tie, but for rounding."""
    return ending(
        lambda g, x: choose(
            g,
            g.Add(x, shift),
            g.Add(g.Mul(x, 0.0), 1 + sign * 1e-6 * X if scores is None else scores),
        )
    )


def top(k, **given):
    def choose(g, rows, scores):
        values, indices = g.TopK(scores, [k], outputs=2, **given)
        return g.Gather(rows, indices), values, indices

    return choose


def suppress(g, rows, scores):
    boxes = np.tile([0.0, 0.0, 1.0, 1.0], (1, 12, 1))
    kept = g.NonMaxSuppression(boxes, g.Reshape(scores, [1, 1, 12]), [3], [0.5])
    return g.Gather(rows, g.Gather(kept, 2, axis=1))


@pytest.mark.parametrize(
    "choose",
    [
        top(12),
        top(5),
        suppress,
        lambda g, rows, scores: g.Gather(rows, g.ArgMax(scores)),
        lambda g, rows, scores: g.Compress(rows, g.Greater(scores, 1.0)),
        lambda g, rows, scores: g.Mul(rows, g.Cast(g.QuantizeLinear(scores, 2.0), to=1)),
    ],
)
def test_a_tie_is_no_difference(choose):
    result = dcnops.verify(detector(choose, 1), detector(choose, -1))
    assert result.passed and "tips a tie" in result.warnings[0]
    assert not dcnops.verify(detector(choose, 1), detector(choose, -1, shift=0.01)).passed
    assert not dcnops.verify(detector(choose, 0, 1 + X), detector(choose, 0, 1 - X)).passed


def test_a_tie_in_a_node_whose_results_were_renamed():
    def choose(g, rows, scores):
        return g.ReduceSum(g.Mul(top(5)(g, rows, scores)[0], X[:5]))

    model = detector(choose, -1)
    sorter, gather = (n for n in model.graph.node if n.op_type in ("TopK", "Gather"))
    sorter.output[1] = gather.input[1] = "renamed"
    assert dcnops.verify(detector(choose, 1), model).passed


@pytest.mark.parametrize("method", ["dynamic", "static products"])
def test_a_layer_that_was_quantised_inside(method):
    speller = Speller(1, sampler="GridSample", dynamic=False, casts=False, filter="columns")
    case = LAYERS["convolution"](speller)
    model, feeds = ROUNDING[method](case.spelled, case.feeds), case.feeds[0]
    result = dcnops.verify(model, converted := convert(model), inputs=feeds)
    assert result.passed and "were quantised" in result.warnings[0]
    assert not dcnops.verify(model, converted, inputs=feeds, tolerance=1e-4).passed
    assert dcnops.verify(converted, converted, inputs=feeds).tolerance == 1e-4


def test_another_order_is_a_difference():
    ascending = detector(top(12, largest=0), 0, X)
    assert not dcnops.verify(detector(top(12), 0, X), ascending).passed
    assert dcnops.verify(detector(top(5), 1), detector(top(5, largest=1, axis=-1), -1)).passed


def saved(model, change=lambda arrays: arrays):
    names = (output.name for output in model.graph.output)
    return {"x": X} | dict(zip(names, change(run(model, {"x": X})), strict=True))


def test_ties_against_saved_outputs():
    model, other = detector(top(12), 1), detector(top(12), -1)
    assert dcnops.verify(model, saved(other)).passed
    assert not dcnops.verify(model, saved(other, lambda a: [a[0][::-1], *a[1:]])).passed
    model = detector(top(12), 0, X)
    assert not dcnops.verify(model, saved(model, lambda a: [y[::-1] for y in a])).passed


def queries(g, rows, scores):
    """In two images. As in a decoder, each row that is chosen changes all the others a little."""
    values, indices = g.TopK(g.Reshape(scores, [2, 6]), [3], outputs=2)
    rows = g.GatherElements(g.Reshape(rows, [2, 6]), indices, axis=1)
    return g.Add(rows, g.Mul(g.ReduceMean(rows, [1]), 0.05)), values


@pytest.mark.parametrize("choose", [top(5), top(2, largest=0), queries])
@pytest.mark.parametrize("levels", [np.ones(12), np.array([3, 2, 1, 2, 2, 1, 2, 1, 3, 1, 2, 4.0])])
def test_a_tie_at_the_cut_against_saved_outputs(choose, levels):
    model, other = (detector(choose, 0, levels + sign * 1e-6 * np.sin(9 * X)) for sign in (1, -1))
    result = dcnops.verify(model, saved(other))
    assert result.passed and "tips a tie" in result.warnings[0]
    assert not dcnops.verify(model, saved(other, lambda a: [a[0] + 0.01, *a[1:]])).passed
    apart = detector(choose, 0, levels + 0.1 * np.sin(9 * X))
    assert not dcnops.verify(
        apart, saved(apart, lambda a: [[*saved(other).values()][1], *a[1:]])
    ).passed


def wide_layers(change=1.0):
    g = Graph()
    x = g.input("x", g.noise(1, 64, 8, 8))
    offset = g.Conv(x, g.noise(18, 64, 1, 1, scale=0.1))
    for _ in range(3):
        x = g.DeformConv(x, change * g.noise(64, 64, 3, 3, scale=0.06), offset, pads=[1] * 4)
        x = g.Relu(x)
    return g.model(x), g.feeds


def precisions(model):
    return [settings(node).get("precision") for node in our_nodes(model)]


def test_setting_the_precision():
    model, feeds = wide_layers()
    narrow = convert(model, precision="bits8", keep_full=["DeformConv3"])
    assert precisions(narrow) == precisions(convert(narrow)) == ["bits8", None, "bits8"]
    assert precisions(convert(narrow, keep_full=["*5"])) == ["bits8", None, None]
    assert convert(narrow, precision="full") == convert(model)
    assert_close(run(narrow, feeds, plugin=False), run(model, feeds))
    for options, message in [
        ({"precision": "int8"}, "one of full, bits16, bits8, not 'int8'"),
        ({"keep_full": ["head"]}, "no convolution is named 'head': there are DeformConv1, "),
    ]:
        for function in (dcnops.convert, dcnops.InferenceSession):
            with pytest.raises(dcnops.ModelError, match=message):
                function(model, **options)
    with pytest.raises(dcnops.ModelError, match="standard operators have no precision"):
        dcnops.convert(model, target="standard", precision="bits8")


def test_a_sessions_precision(tmp_path):
    (model, feeds), file = wide_layers(), tmp_path / "saved.onnx"
    options = dcnops._ort.cpu_session.session_options(plugin=False)
    options.optimized_model_filepath = str(file)
    dcnops.InferenceSession(model, options, precision="bits16", keep_full="DeformConv1")
    assert precisions(onnx.load(file)) == [None, "bits16", "bits16"]
    with dcnops.accelerate(precision="bits8"):
        stock = dcnops._ort.private.stock_session().__base__
        assert kernels(stock, model.SerializeToString(), feeds, options)["DeformableConv"] == 3
    assert precisions(onnx.load(file)) == ["bits8"] * 3


@pytest.mark.parametrize(("precision", "bound"), [("bits8", 0.02), ("bits16", 0.003)])
def test_verify_reports_what_a_precision_costs(precision, bound):
    model, feeds = wide_layers()
    narrow = convert(model, precision=precision)
    for result in (
        dcnops.verify(model, narrow),
        dcnops.verify(narrow, model),
        dcnops.verify(model, {"y": run(model, feeds)}, inputs=feeds, precision=precision),
    ):
        assert result.passed and result.outputs[0].rms <= result.rms_bound <= bound * 3**0.5 * 1.01
        assert [layer.precision for layer in result.layers] == [precision] * 3
        assert all(layer.error <= layer.bound <= bound for layer in result.layers)


def test_a_wide_bound_hides_no_mistake():
    result = dcnops.verify(wide_layers()[0], wide_layers(1.001)[0], precision="bits8")
    assert not result.passed and "even with every layer at full" in result.warnings[0]


def test_a_sensitive_layer_is_named(command, tmp_path, monkeypatch):
    def evaluate_with_a_bad_layer(model, *rest, **named):
        """Stands for a product whose error in the second layer is a tenth, on any CPU."""
        (copy := onnx.ModelProto()).CopyFrom(model)
        for node in narrowing.narrow_nodes(copy):
            if node.output[0].startswith("Relu4"):
                weight = next(t for t in copy.graph.initializer if t.name == node.input[2])
                node.input[2] = f"{node.output[0]}/weight"
                scaled = onnx.numpy_helper.to_array(weight) * np.float32(1.1)
                copy.graph.initializer.append(onnx.numpy_helper.from_array(scaled, node.input[2]))
        return evaluate(copy, *rest, **named)

    evaluate = intermediates.evaluate
    monkeypatch.setattr(intermediates, "evaluate", evaluate_with_a_bad_layer)
    onnx.save(wide_layers()[0], a := tmp_path / "a.onnx")
    command("convert", a, "-o", b := tmp_path / "b.onnx", "--precision", "bits8")
    result = command("verify", a, b)
    assert result.exit_code == 1 and "--keep-full NAME" in result.stdout
    layers = json.loads(command("verify", a, b, "--json").stdout)["layers"]
    for figure in ("error", "effect"):
        assert [round(layer[figure], 1) for layer in layers] == [0, 0.1, 0]
    assert command("verify", a, b, "--keep-full", layers[1]["name"]).exit_code == 0
    assert command("verify", a, b, "--tolerance", 0.5).exit_code == 0
