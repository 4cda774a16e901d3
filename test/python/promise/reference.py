"""What stock ONNX Runtime gives, and how far from it rounding can take a right answer."""

from functools import cached_property

import numpy as np
import onnx
from tool.building import Graph

from .subject import all_values, data_values, open_exposed, open_session, session_options

TOLERANCE = 2e-4
"""Of an output's largest value."""
JITTER = 5e-7
"""About four units in the last place."""
ROUNDS, MARGIN = 24, 3
ROUNDING = {"Add", "Sub", "Mul", "Div", "Sum", "Conv", "MatMul", "Einsum", "ReduceSum", "Sigmoid"}
ROUNDING |= {"Tanh", "Softmax", "GridSample", "DeformConv", "BatchNormalization"}


def run(session, feeds):
    """The outputs, or the error."""
    try:
        return session.run(None, feeds)
    except Exception as error:  # ONNX Runtime's errors have no common base
        return error


def _is_finite(arrays):
    return all(np.isfinite(array).all() for array in arrays)


def difference(actual, expected, slack=None):
    """The kind of difference and its description, or None."""
    if isinstance(actual, Exception):
        return "raises", " ".join(str(actual).split())[-220:]
    for at, (got, wanted) in enumerate(zip(actual[: len(expected)], expected, strict=True)):
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            return "shape", f"{got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
        scale, error = np.abs(wanted).max(initial=0), np.abs(got - wanted.astype(float))
        # Activations are computed to an absolute error, which shows where all of them are near 0.
        wrong = ~(error <= TOLERANCE * scale + 1e-6 + (slack[at] if slack else 0))
        if wrong.any():
            worst = error[wrong].max()
            return "values", f"{wrong.sum()} of {wrong.size} off, by {worst:.2g} in {scale:.2g}"
    return None


class Reference:
    def __init__(self, model):
        self.model, self._session = model, open_session(model)

    def answer(self, feeds):
        """None where nothing is promised."""
        outputs = run(self._session, feeds)
        return None if isinstance(outputs, Exception) or not _is_finite(outputs) else outputs

    def judge(self, actual, expected, feeds, is_optimised=False):
        """As `difference`, but for what rounding, or ONNX Runtime itself, accounts for."""
        if not (found := difference(actual, expected)):
            return None
        values = all_values(self._exposed, feeds)
        if not _is_finite(values.values()):  # such coordinates are outside the promise
            return None
        if is_optimised and difference(self._optimised_answer(feeds), expected):
            return None
        if found[0] != "values":
            return found
        return difference(actual, expected, self._slack(values, feeds, expected))

    @cached_property
    def _exposed(self):
        return open_exposed(self.model)

    def _optimised_answer(self, feeds):
        try:
            return open_session(self.model, session_options(optimise=True)).run(None, feeds)
        except Exception as error:
            return error

    def _slack(self, values, feeds, expected):
        """How far each output moves when every step rounds another way.

        That is far only at an element that is ill-conditioned, or beside a discontinuity.
        """
        model, rounded = _jittered(self.model, values)
        session, random = open_session(model), np.random.default_rng(0)
        slack = [np.zeros(array.shape) for array in expected]
        for _ in range(ROUNDS):
            factors = {name: _factor(random, array) for name, array in rounded.items()}
            outputs = run(session, feeds | factors)
            if (difference(outputs, expected) or ("values",))[0] == "values":
                for most, got, wanted in zip(slack, outputs, expected, strict=True):
                    np.fmax(most, MARGIN * np.abs(got - wanted), out=most)
        return slack


def _jittered(model, values):
    """The model with a factor on each rounded value, and those values by their factors' names."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    g, data, renamed, rounded = Graph(prefix="jitter"), data_values(model.graph), {}, {}

    def jitter(name):
        if name in data and name in values and values[name].dtype == np.float32:
            factor = g.input(f"{name}/jitter", values[name])
            renamed[name], rounded[factor] = g.Mul(name, factor), values[name]

    for value in model.graph.input:
        jitter(value.name)
    for node in result.graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        g.proto.node.append(node)
        if node.op_type in ROUNDING:
            jitter(node.output[0])
    del result.graph.node[:]
    result.graph.node.extend(g.proto.node)
    result.graph.input.extend(g.proto.input)
    return result, rounded


def _factor(random, array):
    """Whole numbers stay as they are, since they may be indices."""
    noise = random.uniform(-JITTER, JITTER, array.shape)
    return np.asarray(1 + noise * (array != np.floor(array)), np.float32)
