"""What narrow arithmetic costs, layer by layer."""

from dataclasses import dataclass

import numpy as np
import onnx

from dcnops._convert import precisions
from dcnops._graph import loading
from dcnops._ort import cpu_session
from dcnops._schema import CONVOLUTIONS, DOMAIN
from dcnops._tools import feeding, intermediates
from dcnops._tools.verification.differences import measure

_HALF_ROUNDING = 2**-11


@dataclass
class Layer:
    name: str
    precision: str
    bound: float
    error: float | None = None
    """The RMS of its error over that of its output, before any activation and on the input that it
    gets at full precision. None inside a subgraph."""
    effect: float | None = None
    """If `verify` failed: the RMS error that this layer alone gives the worst output."""


def narrow_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [node for node in loading.nodes(model) if _precision(node) in ("bits16", "bits8")]


def at_full(model: onnx.ModelProto, but: int | None = None) -> onnx.ModelProto:
    """The model with only its narrow node of index `but` still narrow."""
    if not narrow_nodes(model):
        return model
    copy = loading.parse(model)
    for index, node in enumerate(narrow_nodes(copy)):
        if index != but:
            _drop(node, "precision")
    return copy


def layers(model: onnx.ModelProto, feeds: cpu_session.Arrays) -> list[Layer]:
    """In the order of `narrow_nodes`."""
    narrow = narrow_nodes(model)
    found = [
        Layer(node.name or node.output[0], _precision(node), precisions.bound(_precision(node)))
        for node in narrow
    ]
    sizes = feeding.tensor_bytes(model, feeds) if narrow else {}
    main = {name for node in model.graph.node for name in node.output}
    outputs = {index: node.output[0] for index, node in enumerate(narrow) if node.output[0] in main}
    for batch in intermediates.batches({i: 2 * sizes.get(name, 0) for i, name in outputs.items()}):
        probe = at_full(model)
        twins = {index: _add_twins(probe.graph, narrow[index]) for index in batch}
        values = intermediates.evaluate(
            probe, feeds, (name for pair in twins.values() for name in pair)
        )
        for index, (full, reduced) in twins.items():
            found[index].error = measure("", values[full], values[reduced]).rms
            found[index].bound += _HALF_ROUNDING * (values[full].dtype == np.float16)
    return found


def _add_twins(graph: onnx.GraphProto, node: onnx.NodeProto) -> list[str]:
    """Copies of `node` with no activation, at full precision and at its own."""
    names = [f"{node.output[0]}/{kind}" for kind in ("at full precision", "narrow")]
    for name, dropped in zip(names, (["precision"], []), strict=True):
        (twin := graph.node.add()).CopyFrom(node)
        twin.name = twin.output[0] = name
        _drop(twin, "activation", "activation_alpha", "activation_beta", *dropped)
    return names


def _precision(node: onnx.NodeProto) -> str:
    if node.domain != DOMAIN or node.op_type not in CONVOLUTIONS:
        return "full"
    stated = (a.s.decode(errors="replace") for a in node.attribute if a.name == "precision")
    return next(stated, "full")


def _drop(node: onnx.NodeProto, *names: str) -> None:
    for attribute in [attribute for attribute in node.attribute if attribute.name in names]:
        node.attribute.remove(attribute)
