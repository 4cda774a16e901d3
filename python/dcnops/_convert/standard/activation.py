"""The activations in standard operators, of opset 11 and later."""

import numpy as np
import onnx_ir as ir

from dcnops._graph.editor import Patch


def activate(
    patch: Patch,
    x: ir.Value,
    dtype: ir.DataType,
    name: str,
    alpha: float | None = None,
    beta: float | None = None,
) -> ir.Value:
    def scalar(number: float | None) -> np.ndarray | None:
        return None if number is None else np.array(number, dtype.numpy())

    match name:
        case "none":
            return x
        case "relu" | "sigmoid":
            return patch.op(name.title(), x)
        case "leaky_relu":
            return patch.op("LeakyRelu", x, alpha=0.01 if alpha is None else alpha)
        case "clip":
            return patch.op("Clip", x, scalar(alpha), scalar(beta))
        case "swish":
            scaled = x if alpha in (None, 1) else patch.op("Mul", x, scalar(alpha))
            gate = patch.op("Sigmoid", scaled)
        case "hard_swish":
            slope, shift = 1 / 6 if alpha is None else alpha, 0.5 if beta is None else beta
            gate = patch.op("HardSigmoid", x, alpha=slope, beta=shift)
        case _:
            gate = patch.op("Tanh", patch.op("Softplus", x))
    return patch.op("Mul", x, gate)
