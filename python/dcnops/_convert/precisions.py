"""The `precision` of the convolution nodes: setting it, and the error that it permits."""

import platform
from collections.abc import Sequence
from fnmatch import fnmatchcase

import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._errors import UsageError
from dcnops._graph import nodes
from dcnops._graph.editor import Editor
from dcnops._graph.query import attributes, name_of
from dcnops._schema import PRECISIONS


def check(precision: str | None) -> None:
    if precision not in (None, *PRECISIONS):
        raise UsageError(f"the precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")


def bound(precision: str) -> float:
    """The RMS of one layer's error, over the RMS of its output."""
    if precision == "bits8":
        return 0.02
    return 0.003 if platform.machine().lower() in ("aarch64", "arm64") else 0.0005


def of(node: ir.Node) -> str:
    return attributes(node).get("precision", "full")


def convolutions(graph: ir.Graph) -> list[ir.Node]:
    return [node for node in graph.all_nodes() if nodes.is_ours(node, *schema.CONVOLUTIONS)]


def apply(editor: Editor, precision: str | None, keep_full: Sequence[str] | str = ()) -> None:
    """With a precision of None, the layers that `keep_full` does not name stay as they are."""
    layers = convolutions(editor.graph)
    kept: set[ir.Node] = set()
    for pattern in [keep_full] if isinstance(keep_full, str) else keep_full:
        if not (named := _named(layers, pattern)):
            known = ", ".join(map(name_of, layers[:4])) + ", ..." * (len(layers) > 4)
            raise UsageError(f"no convolution is named '{pattern}': there are {known or 'none'}")
        kept.update(named)
    for node in layers:
        wanted = "full" if node in kept else precision or of(node)
        if wanted != of(node):
            editor.changed = True
            node.attributes["precision"] = ir.AttrString("precision", wanted)
            if wanted == "full":
                del node.attributes["precision"]


def _named(layers: list[ir.Node], pattern: str) -> list[ir.Node]:
    """Names hold brackets often enough that an exact match comes first."""
    exact = [node for node in layers if name_of(node) == pattern]
    return exact or [node for node in layers if fnmatchcase(name_of(node), pattern)]
