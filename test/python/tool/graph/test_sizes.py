"""What the symbolic trace says of a size holds in ONNX Runtime, at every size of the input."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from dcnops._convert.pipeline import open_editor
from dcnops._graph.polynomial import atoms_of, substitute

from ..building import Graph

LAST = 2**63 - 1


def side(g, x):
    return g.Gather(g.Shape(x), [int(g.random.integers(2, 4))])


def number(g, low, high):
    return int(g.random.integers(low, high))


def real_size(g, x):
    """A size that has been through floating point."""
    real = g.node(
        g.random.choice(["Mul", "Div"]),
        [g.Cast(side(g, x), to=1), [0.7, 2.0, 3.0][number(g, 0, 3)]],
    )
    return g.Cast(g.node(g.random.choice(["Floor", "Ceil", "Identity"]), [real]), to=7)


def window(g):
    pads = [number(g, 0, 2) for _ in range(4)]
    return {"strides": [number(g, 1, 4), number(g, 1, 3)], "pads": pads}


def some_size(g, x):
    first, second = side(g, x), [number(g, 1, 6)]
    op_type = g.random.choice(["Min", "Max", "Div", "Mod", "Sub", "Add", "real", "fixed"])
    if op_type in ("real", "fixed"):
        return real_size(g, x) if op_type == "real" else [number(g, -4, 5)]
    return g.node(op_type, [first, second] if number(g, 0, 3) else [second, first])


def padded(g, x):
    return g.Pad(x, g.Concat([0] * 6, g.Mod(g.Neg(side(g, x)), [4]), [number(g, 0, 3)], axis=0))


STEPS = [
    lambda g, x: g.Conv(x, g.noise(4, 4, 3, 2), dilations=[number(g, 1, 3), 1], **window(g)),
    lambda g, x: g.Conv(x, g.noise(4, 4, 3, 3), strides=[2, 3], auto_pad="SAME_UPPER"),
    lambda g, x: g.MaxPool(x, kernel_shape=[3, 2], ceil_mode=number(g, 0, 2), **window(g)),
    lambda g, x: g.Resize(x, "", [1.0, 1.0, 2.0, g.random.choice([0.5, 0.6, 1.5])]),
    lambda g, x: g.Resize(x, "", "", g.Concat(g.Shape(x, end=3), real_size(g, x), axis=0)),
    lambda g, x: g.Slice(x, some_size(g, x), [LAST], [2], [number(g, 1, 4)]),
    lambda g, x: g.Slice(x, [number(g, -2, 2)], some_size(g, x), [3]),
    lambda g, x: g.Slice(x, [-1], [-LAST], [2], [-1]),
    lambda g, x: g.Split(x, axis=2, num_outputs=2, outputs=2)[number(g, 0, 2)],
    lambda g, x: g.Concat(x, g.Transpose(x, perm=[0, 1, 3, 2]), axis=number(g, 2, 4)),
    lambda g, x: g.Add(x, g.Transpose(x, perm=[0, 1, 3, 2])),
    lambda g, x: g.Reshape(x, g.Concat([0, 4], some_size(g, x), [-1], axis=0)),
    lambda g, x: g.Tile(x, g.Concat([1, 1, 2], some_size(g, x), axis=0)),
    lambda g, x: g.Expand(g.Slice(x, [0], [1], [3]), some_size(g, x)),
    lambda g, x: g.Gather(x, g.Range(0, g.Squeeze(some_size(g, x)), number(g, 1, 3)), axis=2),
    padded,
]


def chain(seed):
    g = Graph(18, seed=seed)
    values = [g.input("x", g.noise(1, 4, 5, 5), ["n", 4, "h", "w"])]
    for at in g.random.integers(len(STEPS), size=3):
        values.append(STEPS[at](g, values[-1]))
    return g.model(*values[1:])


def meaning(atom, known):
    """Of an atom that the trace defines. The others are read off the first size that has them."""
    name, *given = atom.arguments
    if atom in known or len(given) != 2 or name not in ("floor", "Mod", "Min", "Max"):
        return known.get(atom)
    a, b = (substitute(each, lambda inner: meaning(inner, known)) for each in given)
    if list(atoms_of(a, b)):
        return None
    return {"floor": lambda: a // b, "Mod": lambda: a % b, "Min": lambda: min(a, b)}.get(
        name, lambda: max(a, b)
    )()


def test_chains_of_operators():
    options, compared = onnxruntime.SessionOptions(), 0
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for seed in range(150):
        model = chain(seed)
        editor = open_editor(model)
        claims = [
            editor.shapes.exact.shape(v) for v in (*editor.graph.inputs, *editor.graph.outputs)
        ]
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        except onnxruntime.capi.onnxruntime_pybind11_state.Fail:
            continue
        for extent in itertools.product([1, 2, 5, 12], [1, 3, 5, 12]):
            x, known = np.zeros((2, 4, *extent), np.float32), {}
            try:
                tensors = [x, *session.run(None, {"x": x})]
            except Exception:  # the chain does not run at this size
                continue
            if not all(tensor.size for tensor in tensors[:-1]):
                continue
            for claim, tensor in zip(claims, tensors, strict=True):
                for size, actual in zip(claim or (), tensor.shape, strict=bool(claim)):
                    left = substitute(size, lambda atom, known=known: meaning(atom, known))
                    if not (open_ := list(atoms_of(left))):
                        assert left == actual, (seed, extent, onnx.printer.to_text(model))
                        compared += 1
                    elif left.terms == {(open_[0],): 1}:
                        known[open_[0]] = actual
                        assert (open_[0].low or 0) <= actual, (seed, extent)
    assert compared > 5000


@pytest.mark.parametrize("names", [("a", "b"), ("?", "?"), (None, None)])
def test_each_axis_has_a_symbol_of_its_own(names):
    g = Graph()
    x, y = (g.input(f"x{at}", g.noise(2, 3), [name, 3]) for at, name in enumerate(names))
    editor = open_editor(g.model(g.Relu(x), g.Relu(y)))
    assert len({editor.shapes.exact.shape(value) for value in editor.graph.outputs}) == 2


def test_a_reshape_that_must_succeed_tells_that_two_sizes_are_equal():
    g = Graph()
    x, y = g.input("x", g.noise(2, 6), ["a", 6]), g.input("y", g.noise(2, 2, 3), ["b", 2, 3])
    editor = open_editor(g.model(g.Reshape(x, g.Shape(y))))
    exact = editor.shapes.exact
    assert exact.shape(editor.graph.outputs[0])[0] == exact.shape(editor.graph.inputs[0])[0]


def test_a_size_is_fixed_only_if_no_dynamic_axis_goes_into_it():
    g = Graph()
    x = g.input("x", g.noise(2, 3, 300), [2, 3, "w"])
    editor = open_editor(g.model(g.Slice(x, [0], [100], [2]), g.Min(g.Shape(x), [100])))
    cropped, capped = editor.graph.outputs
    assert editor.shapes.shape(cropped) == (2, 3, None)
    assert editor.shapes.constant(capped) is None
