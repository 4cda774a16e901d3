"""Whether a model is worth loading: one pass over its nodes, with no shapes and no weights."""

from collections.abc import Iterable

import onnx

from dcnops._convert.analysis.normal import GATHERS, MAPS, MOVES
from dcnops._graph import loading
from dcnops._schema import DOMAIN

_TESTS = ("Less", "LessOrEqual", "Equal", "Greater", "GreaterOrEqual")
_FINDERS = ("ArgMax", "ArgMin", "NonZero", "NonMaxSuppression")
_WHOLE = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
_CARRIERS = {*MAPS, *MOVES, "CastLike", "If"} - {*_TESTS}


def may_hold_one(model: onnx.ModelProto) -> bool:
    """A bilinear GridSample, or a gather at indices that were rounded from data."""
    rounded = set[str]()
    varying = {value.name for value in model.graph.input}
    real = {v.name for v in model.graph.input if v.type.tensor_type.elem_type not in _WHOLE}

    def search(nodes: Iterable[onnx.NodeProto]) -> bool:
        for node in nodes:
            graphs = [a.g for a in node.attribute if a.type == a.GRAPH]
            for names in (varying, real):
                names.update(value.name for graph in graphs for value in graph.input)
            if _is_bilinear(node) or any(search(graph.node) for graph in graphs):
                return True
            sources = [*node.input, *(value.name for graph in graphs for value in graph.output)]
            if node.op_type in ("Shape", "Size") or varying.isdisjoint(sources):
                continue
            varying.update(node.output)
            is_whole = any(a.name == "to" and a.i in _WHOLE for a in node.attribute)
            if node.op_type in GATHERS and not rounded.isdisjoint(sources[1:]):
                return True
            if (
                node.op_type == "Floor"
                or (is_whole and sources[0] in real)
                or (node.op_type in _CARRIERS and not rounded.isdisjoint(sources))
            ):
                rounded.update(node.output)
            is_kept = node.op_type in _CARRIERS - {"Cast"} and real.isdisjoint(sources)
            if not (is_whole or is_kept or node.op_type in (*_TESTS, *_FINDERS)):
                real.update(node.output[: 1 if node.op_type == "TopK" else None])
        return False

    # A layer's parts may lie in different functions, so there its operators have to do.
    inner = [node for f in model.functions if f.domain != DOMAIN for node in loading.nodes(f)]
    used = {node.op_type for node in (*inner, *model.graph.node)} if inner else set()
    is_spread = "Floor" in used and not used.isdisjoint(GATHERS)
    return is_spread or any(map(_is_bilinear, inner)) or search(model.graph.node)


def _is_bilinear(node: onnx.NodeProto) -> bool:
    others = (b"nearest", b"cubic", b"bicubic", b"reflection")
    return node.op_type == "GridSample" and not any(a.s in others for a in node.attribute)
