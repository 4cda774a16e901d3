"""Fuses the graphs that exporters leave in place of a deformable layer back into one node.

A matcher walks from an anchor node through whatever reshapes an exporter chose, and proposes
candidates that the shapes allow. It need not be exact: only a candidate that computes the same
numbers as the graph it replaces is kept.
"""

import itertools
from collections.abc import Sequence
from types import ModuleType

import onnx_ir as ir

from dcnops.errors import Refusal
from dcnops.graph.editor import Editor, Patch, Site
from dcnops.graph.query import live_nodes, name_of
from dcnops.patterns import attention, dcnv3, gather_web
from dcnops.patterns.check import check

# Each has NAME, is_anchor(node) and candidates(node, shapes).
ALL = (gather_web, dcnv3, attention)
_MAX_CANDIDATES = 8


def may_hold_one(op_types: set[str]) -> bool:
    """Whether a model of these operators is worth searching."""
    gathers = "Floor" in op_types and not op_types.isdisjoint(("GatherND", "GatherElements"))
    return gathers or op_types >= {"GridSample", "ReduceSum"}


def fuse(editor: Editor, patterns: Sequence[ModuleType] = ALL) -> None:
    for node in live_nodes(editor.graph):
        pattern = next((pattern for pattern in patterns if pattern.is_anchor(node)), None)
        if pattern is not None:
            site = Site(name_of(node), pattern.NAME)
            try:
                editor.record(site, _fuse_site(editor, pattern, node))
            except Refusal as reason:
                hint = "; if it is for one size only, give --input-shape"
                site.reason = f"{reason}{hint if editor.shapes.dynamic else ''}"
                editor.sites.append(site)


def _fuse_site(editor: Editor, pattern: ModuleType, anchor: ir.Node) -> ir.Node:
    reasons = []
    for candidate in itertools.islice(pattern.candidates(anchor, editor.shapes), _MAX_CANDIDATES):
        with Patch(editor, name_of(anchor)) as patch:
            try:
                node, result = candidate.build(patch)
                check(editor, candidate, result)
            except Refusal as reason:
                reasons.append(reason)
            else:
                patch.commit(candidate.output, result)
                return node
    raise reasons[0] if reasons else Refusal("its tensors are not laid out as this layer's are")
