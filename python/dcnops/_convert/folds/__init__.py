"""Moves the work of neighbouring nodes into ours, unless something else reads their values."""

from dcnops._convert.folds.activation import fold_activation
from dcnops._convert.folds.affine import fold_affine
from dcnops._convert.folds.layout import fold_transposes
from dcnops._convert.folds.mask import fold_packing, fold_sigmoid, fold_softmax
from dcnops._convert.folds.module import fold_offset_convolution
from dcnops._convert.folds.offsets import fold_offsets
from dcnops._convert.folds.projection import fold_projection
from dcnops._graph import nodes
from dcnops._graph.editor import Editor
from dcnops._graph.query import live_nodes

# Each returns the node that replaces the one given, or None if it does not apply.
_FOLDS = (
    fold_transposes,
    fold_sigmoid,
    fold_packing,
    fold_offset_convolution,
    fold_offsets,
    fold_softmax,
    fold_affine,
    fold_activation,
)


def fold(editor: Editor, sample_first: bool) -> None:
    folds = (*_FOLDS, fold_projection) if sample_first else _FOLDS
    for node in live_nodes(editor.graph):
        if nodes.is_ours(node) and "site" in node.meta:
            while new := next(filter(None, (fold(editor, node) for fold in folds)), None):
                node = new
