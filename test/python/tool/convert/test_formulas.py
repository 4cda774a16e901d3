"""The formula of an element gives what ONNX Runtime gives for the whole tensor."""

import numpy as np
import pytest
from dcnops._convert.analysis.normal import NormalForm
from dcnops._convert.pipeline import open_editor
from dcnops._convert.proof import tables
from dcnops._convert.proof.formulas import Formulas
from dcnops._graph.polynomial import collect, substitute

from ..building import Graph, assert_close, run

# Each takes x, of [2, 4, 4, 6].
NODES = {
    "Slice": lambda g, x: g.Slice(x, [-1, 1], [-99, 4], [3, 1], [-2, 1]),
    "Split": lambda g, x: g.Split(x, [1, 3], axis=-2, outputs=2)[1],
    "sequence": lambda g, x: g.SequenceAt(g.SplitToSequence(x, 4, axis=3), -1),
    "Tile": lambda g, x: g.Tile(x, [1, 2, 1, 3]),
    "Pad": lambda g, x: g.Pad(x, [1, -1, 0, 2], "", [1, 3]),
    "Concat": lambda g, x: g.Concat(x, g.noise(2, 4, 1, 6), x, axis=2),
    "DepthToSpace": lambda g, x: g.DepthToSpace(g.Tile(x, [1, 2, 1, 1]), blocksize=2),
    "CRD": lambda g, x: g.DepthToSpace(g.Tile(x, [1, 2, 1, 1]), blocksize=2, mode="CRD"),
    "SpaceToDepth": lambda g, x: g.SpaceToDepth(x, blocksize=2),
    "Gather": lambda g, x: g.Gather(x, [[3, -1], [0, 2]], axis=2),
    "GatherElements": lambda g, x: g.GatherElements(
        x, g.random.integers(-4, 4, (2, 7, 3, 5)), axis=1
    ),
    "GatherND": lambda g, x: g.GatherND(x, g.random.integers(0, 4, (2, 5, 2)), batch_dims=1),
    "ScatterND": lambda g, x: g.ScatterND(x, [[1, 2], [0, 3]], g.noise(2, 4, 6)),
    "ScatterElements": lambda g, x: g.ScatterElements(
        x, g.random.integers(0, 4, (2, 4, 1, 6)), g.noise(2, 4, 1, 6), axis=2
    ),
    "ReduceMean": lambda g, x: g.ReduceMean(x, [1, -1]),
    "MatMul": lambda g, x: g.MatMul(g.noise(3, 1, 1, 5, 4), g.MatMul(x, g.noise(6, 2))),
    "vector": lambda g, x: g.MatMul(x, g.noise(6)),
    "Gemm": lambda g, x: g.Gemm(g.Flatten(x), g.noise(3, 96), g.noise(3), transB=1),
    "Einsum": lambda g, x: g.Einsum(x, g.noise(6, 3), equation="...zb,ba"),
    "Conv": lambda g, x: g.Conv(
        x, g.noise(6, 2, 2, 2), g.noise(6), group=2, strides=[2, 1], dilations=[1, 3]
    ),
    "Clip": lambda g, x: g.Clip(g.Clip(x, -0.5), "", 0.5),
    "Cast": lambda g, x: g.Cast(g.Cast(g.Mul(x, 9.0), to=7), to=1),
    "Ceil and Abs": lambda g, x: g.Add(g.Ceil(x), g.Abs(x)),
    "Where": lambda g, x: g.Where(g.Or(g.Less(x, -0.5), g.Not(g.LessOrEqual(x, 0.2))), x, 3.0),
    "Range": lambda g, x: g.Div(x, g.Range(2.0, 14.0, 2.0)),
    "GridSample": lambda g, x: g.GridSample(x, g.noise(2, 3, 5, 2)),
    "border": lambda g, x: g.GridSample(
        x, g.noise(2, 3, 5, 2), padding_mode="border", align_corners=1
    ),
}


def numbers(formula, x):
    def value_of(atom):
        if atom.kind == "table":
            return atom.arguments[0]
        if atom.kind == "load":
            return x.ravel()[np.asarray(substitute(atom.arguments[1], value_of), int)]
        first, *rest = (substitute(argument, value_of) for argument in atom.arguments)
        return {
            "coordinate": lambda: first,
            "floor": lambda: np.trunc(first) if rest[0] else np.floor(first),
            "max": lambda: np.maximum(first, *rest),
            "above": lambda: 1 * (first >= 0 if rest[0] else first > 0),
        }[atom.kind]()

    total = 0
    for sums, term in collect(formula, lambda atom: atom.kind == "over").items():
        array = substitute(term, value_of)
        for axis, length in sorted((atom.arguments for atom in sums), reverse=True):
            array = (array * tables.along(axis, np.ones(length))).sum(0)
        total = total + array
    return total


@pytest.mark.parametrize("name", NODES)
def test_elements_of_a_node(name):
    g = Graph()
    model = g.model(NODES[name](g, g.input("x", x := g.noise(2, 4, 4, 6))))
    expected, editor = run(model, g.feeds), open_editor(model)
    formulas = Formulas(NormalForm(editor.shapes, editor.shapes.exact), editor.graph.inputs)
    actual, pending, formulas.axes = np.zeros(expected.size), [np.arange(expected.size)], 1
    while pending:
        members = pending.pop()
        index = tuple(map(formulas.algebra.table, np.unravel_index(members, expected.shape)))
        try:
            actual[members] = numbers(formulas.element(editor.graph.outputs[0], index), x)
        except tables.Cases as cases:
            pending += cases.split(members)
    assert_close(actual, expected.ravel())
