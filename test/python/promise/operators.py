"""Graphs of the operators whose spelling or meaning differs between opsets.

Each function takes a map of [n, 4, h, w], and writes its operator for the graph's opset.
"""

import numpy as np
from onnx import helper
from tool.building import Graph

from .subject import Subject, pick


def _moved(g, op_type, since, x, given, **settings):
    """`given` are attributes before opset `since`, and inputs from then."""
    if g.opset < since:
        return getattr(g, op_type)(x, **given, **settings)
    return getattr(g, op_type)(x, *given.values(), **settings)


def _some(g, **options):
    """A choice for each attribute, of which None leaves it out."""
    chosen = {name: pick(g.random, *values) for name, values in options.items()}
    return {name: value for name, value in chosen.items() if value is not None}


def softmax(g, x):
    op_type = pick(g.random, "Softmax", "LogSoftmax", "Hardmax")
    return g.node(op_type, [x], _some(g, axis=(None, 0, 1, 2, 3, -1, -2)))


def resize(g, x):
    scales = np.array([1, 1, *(pick(g.random, 0.4, 0.5, 0.75, 1, 1.5, 2, 3) for _ in "hw")], float)
    if g.opset < 10:
        scales = np.maximum(scales, 1)
    elif pick(g.random, False, True):
        sides = g.Cast(g.Gather(g.Shape(x), [2, 3]), to=1)
        scales = g.Concat([1.0, 1.0], g.Div([6.0, 6.0], sides), axis=0)
    settings = _some(g, mode=(None, "nearest", "linear"))
    if g.opset < 11:
        return g.node("Resize" if g.opset == 10 else "Upsample", [x, scales], settings)
    transforms = (None, "asymmetric", "align_corners", "pytorch_half_pixel")
    transforms += ("tf_half_pixel_for_nn",) * (g.opset < 13)
    transforms += ("half_pixel_symmetric",) * (g.opset >= 19)
    settings |= _some(
        g, coordinate_transformation_mode=transforms, nearest_mode=(None, "floor", "ceil")
    )
    if g.opset >= 18 and settings.get("mode") == "linear":
        settings |= _some(g, antialias=(None, 0, 1))
    if g.opset >= 18 and g.random.random() < 0.3:
        settings |= _some(g, keep_aspect_ratio_policy=(None, "stretch", "not_larger"))
        return g.Resize(x, "", "", [5, 7], axes=[3, 2], **settings)
    return g.Resize(x, np.zeros(0) if g.opset < 13 else "", scales, **settings)


def reduce(g, x):
    name = pick(g.random, "Sum", "Sum", "Mean", "Max", "Min", "L1", "L2", "LogSumExp", "SumSquare")
    since = 13 if name == "Sum" else 18
    axes = _some(g, axes=(None, [1], [2, 3], [-1], [0, 2]))
    settings = _some(g, keepdims=(None, 0, 1))
    if g.opset >= since:
        settings |= _some(g, noop_with_empty_axes=(None, None, 0, 1))
        axes = axes or _some(g, axes=(None, np.zeros(0, np.int64)))
    return _moved(g, f"Reduce{name}", since, x, axes, **settings)


def pad(g, x):
    modes = (None, "reflect", "edge") + ("wrap",) * (g.opset >= 19)
    settings, pads = _some(g, mode=modes), [0, 0, 1, 0, 0, 0, pick(g.random, 2, -1), 1]
    if g.opset >= 18 and g.random.random() < 0.3:
        return g.Pad(x, [1, 0, 0, 1], 0.5, [3, 2], **settings)
    return _moved(g, "Pad", 11, x, {"pads": pads} | _some(g, value=(None, 1.5)), **settings)


def split(g, x):
    if pick(g.random, False, True):
        return _moved(g, "Split", 13, x, {"split": [1, 3]}, axis=1, outputs=2)[1]
    count = {"num_outputs": 2} if g.opset >= 18 else {}
    return g.Split(x, axis=pick(g.random, 1, 2, -1), outputs=2, **count)[pick(g.random, 0, 1)]


def squeeze(g, x):
    wide = _moved(g, "Unsqueeze", 13, x, {"axes": pick(g.random, [1], [1, 5])})
    return _moved(g, "Squeeze", 13, wide, _some(g, axes=(None, [1])))


def clip(g, x):
    return _moved(g, "Clip", 11, x, {"min": -0.5} | _some(g, max=(None, 0.7)))


def pool(g, x):
    op_type = pick(g.random, "AveragePool", "MaxPool", "LpPool")
    settings = {"kernel_shape": [2, 3]} | _some(g, strides=(None, [2, 2]), pads=(None, [1] * 4))
    if g.opset >= (18 if op_type == "LpPool" else 10):
        settings |= _some(g, ceil_mode=(None, 0, 1))
    if g.opset >= {"AveragePool": 19, "MaxPool": 10, "LpPool": 18}[op_type]:
        settings |= _some(g, dilations=(None, [1, 1], [2, 1]))
    if op_type == "AveragePool":
        settings |= _some(g, count_include_pad=(None, 1))
    return g.node(op_type, [x], settings)


def normalise(g, x):
    if g.opset >= 18 and pick(g.random, False, True):
        count = 4 if g.opset >= 21 else 2
        return g.GroupNormalization(x, g.noise(count), g.noise(count), num_groups=2)
    if g.opset >= 17 and pick(g.random, False, True):
        settings = _some(g, axis=(None, 1, -2), epsilon=(None, 0.1))
        last = g.Transpose(x, perm=[0, 2, 3, 1])
        return g.LayerNormalization(
            last, g.noise(4), *[g.noise(4)][: pick(g.random, 0, 1)], **settings
        )
    return g.BatchNormalization(x, g.noise(4), g.noise(4), g.noise(4), g.noise(4) ** 2)


def activate(g, x):
    since = {"Erf": 9, "Celu": 12, "HardSwish": 14, "Mish": 18, "Gelu": 20}
    op_type = pick(g.random, *[name for name, opset in since.items() if opset <= g.opset][-2:])
    return g.node(op_type, [x], _some(g, approximate=(None, "tanh")) if op_type == "Gelu" else {})


def rearrange(g, x):
    if g.opset >= 15 and pick(g.random, False, True):
        shape = g.Concat([-1], g.Shape(x, start=pick(g.random, 2, -1)), axis=0)
        return g.Reshape(x, shape, **_some(g, allowzero=(None, 0, 1)))
    if pick(g.random, False, True):
        return _moved(g, "Slice", 10, x, {"starts": [1], "ends": [-1], "axes": [3]})
    return g.DepthToSpace(x, blocksize=2, **_some(g, mode=(None, "CRD" if g.opset > 10 else None)))


def select(g, x):
    if pick(g.random, False, True):
        last = _some(g, select_last_index=(None, 1)) if g.opset >= 12 else {}
        return g.Cast(g.ArgMax(g.Relu(x), axis=1, **last), to=1)
    if pick(g.random, False, True):
        return _moved(g, "TopK", 10, x, {"k": 2 if g.opset < 10 else [2]}, axis=1, outputs=2)[0]
    settings = _some(g, reduction=(None, "add", "max" if g.opset >= 18 else "mul"))
    rows = g.Transpose(x, perm=[1, 0, 2, 3])
    if g.opset < 11:
        return g.Dropout(rows)
    return g.ScatterND(rows, [[2]], g.Gather(rows, [0]), **(settings if g.opset >= 16 else {}))


def align(g, x):
    if g.opset < 10:
        return g.Flatten(x, axis=2)
    transforms = (None, "half_pixel", "output_half_pixel") if g.opset >= 16 else (None,)
    settings = _some(g, coordinate_transformation_mode=transforms, sampling_ratio=(None, 2))
    return g.RoiAlign(x, [[0.5, 1.0, 3.0, 4.2]], [0], output_height=2, output_width=3, **settings)


OPERATORS = [softmax, softmax, resize, resize, resize, reduce, reduce, pad, split, squeeze, clip]
OPERATORS += [pool, normalise, activate, rearrange, select, align]


def operators(random):
    opset = pick(random, 9, 10, 10, 10, 11, 12, 13, 14, 16, 17, 18, 19, 20, 21, 22)
    g = Graph(opset, seed=random.integers(2**32))
    shape = (pick(random, "n", 2), 4, *pick(random, (8, 10), (7, 5), ("h", "w"), ("h", "w")))
    x = g.input("x", g.noise(1), shape)
    outputs = [pick(random, *OPERATORS)(g, x) for _ in range(pick(random, 1, 1, 2))]
    if random.random() < 0.3:
        outputs[0] = pick(random, softmax, reduce, clip)(g, outputs[0])
    foreign = _foreign(g) if opset < 19 and pick(random, False, True) else None
    return Subject(g.model(*outputs), None, foreign=foreign)


def _foreign(g):
    def given(name, *shape):
        return g.input(name, g.noise(*shape))

    if pick(g.random, False, False, True):
        inputs = [given("side", 1, 2, 3, 3), given("grid", 1, 2, 2, 2)]
        codes = {"interpolation_mode": 1, "padding_mode": 0, "align_corners": 0}
        return helper.make_node("grid_sampler", inputs, ["aside"], domain="mmdeploy", **codes)
    inputs = [given("side", 1, 2, 3, 3), given("offset", 1, 2, 3, 3), given("weight", 2, 2, 1, 1)]
    return helper.make_node("MMCVDeformConv2d", inputs, ["aside"], domain="mmcv")
