"""A proposal to replace a region by one of our nodes."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.analysis import quantised
from dcnops._convert.analysis.normal import Kind, NormalForm, between
from dcnops._convert.analysis.sizer import Size, Sizer, is_static, release
from dcnops._convert.analysis.views import View
from dcnops._convert.proof import Proof
from dcnops._errors import Refusal
from dcnops._graph import nodes
from dcnops._graph.editor import Editor, Patch


@dataclass
class Match:
    op_type: str
    inputs: dict[str, list[View]]
    """By role. The views of `x` are joined, as levels; those of another role are multiplied."""
    settings: dict[str, Any]
    output: View
    constants: Callable[[], dict[str, Any]] = dict
    """More inputs, which are costly to read: arrays, or views."""
    levels: Sequence[Sequence[Size]] = field(default_factory=list)
    prepare: Callable[[Sizer, dict[str, Any], str], str] = lambda sizer, roles, rule: rule
    """Makes the node's inputs from the views, for a rule at the border. Gives the node's border."""
    borders: Sequence[str] = ()
    """The rules to try, if not those that the samplers suggest."""

    @property
    def cost(self) -> tuple[float, ...]:
        views = (self.output, *(view for role in self.inputs.values() for view in role))
        return tuple(np.sum([view.cost for view in views], axis=0))

    def apply(self, editor: Editor, form: NormalForm, name: str, borders: Sequence[str]) -> ir.Node:
        """With the first border rule for which it is proved to give the graph's own results."""
        inputs, (output,) = self.inputs | self.constants(), self.output.sources
        views = (view for role in inputs.values() if isinstance(role, list) for view in role)
        leaves = dict.fromkeys(source for view in views for source in view.sources)
        proof = Proof(editor.shapes, form.budget, output, leaves)
        replaced = between(form, output, leaves)
        maps = (
            form.step(value).inputs[0] for value in replaced if form.step(value).kind is Kind.SAMPLE
        )
        spare = [value for image in maps for value in between(form, image, leaves)][::-1]
        reasons = []
        for rule in self.borders or borders:
            with Patch(editor, name) as patch:
                sizer = Sizer(patch, [*leaves, output], set(replaced))
                sizer.fall_back_on(spare)
                node = self._node(sizer, inputs, rule, replaced)
                result = self.output.restore(sizer, node.outputs[0])
                try:
                    proof.require_equal(result)
                except Refusal as reason:
                    reasons.append(reason)
                    continue
                if parameters := quantised.parameters(output):
                    result = patch.op("QuantizeLinear", result, *parameters)
                patch.commit(output, result)
                release(editor, replaced)
                return node
        raise reasons[0]

    def _node(
        self, sizer: Sizer, inputs: dict[str, Any], rule: str, replaced: list[ir.Value]
    ) -> ir.Node:
        patch, shapes, roles = sizer.patch, sizer.patch.editor.shapes, {}
        for role, views in inputs.items():
            if isinstance(views, list):
                parts = [view.build(sizer) for view in views]
                if len(set(map(shapes.dtype, parts))) > 1:
                    parts = [patch.cast(part, ir.DataType.FLOAT) for part in parts]
                if role == "x" and parts[1:]:
                    parts = [patch.op("Concat", *parts, axis=1)]
                roles[role] = functools.reduce(functools.partial(patch.op, "Mul"), parts)
        roles |= _levels(sizer, self.levels) if self.levels else {}
        border = self.prepare(sizer, roles, rule)
        roles = patch.in_one_type(roles)
        dtype: Any = shapes.dtype(roles["x"])
        for role, array in inputs.items():
            if isinstance(array, np.ndarray):
                roles[role] = _constant(patch, array.astype(dtype.numpy()), replaced)
        roles = {role: patch.folded(value) for role, value in roles.items()}
        op_type = nodes.convolution_type(roles) if "weight" in roles else self.op_type
        return patch.ours(
            op_type, roles, self.settings | ({} if border == "zero" else {"border": border})
        )


def _constant(patch: Patch, array: np.ndarray, replaced: Iterable[ir.Value]) -> ir.Value:
    """One that the graph has already stays shared, and keeps its name."""
    shapes = patch.editor.shapes
    for node in filter(None, (value.producer() for value in replaced)):
        for value in filter(None, node.inputs):
            known = shapes.constant(value) if shapes.shape(value) == array.shape else None
            if known is not None and known.dtype == array.dtype and np.array_equal(known, array):
                return value
    return patch.constant(array)


def _levels(sizer: Sizer, levels: Sequence[Sequence[Size]]) -> dict[str, Any]:
    patch, flat = sizer.patch, [size for level in levels for size in level]
    if all(map(is_static, flat)):
        extents = np.array(levels, np.int64)[..., 0]
        starts = extents.prod(1).cumsum() - extents.prod(1)
        return {
            "spatial_shapes": patch.constant(extents),
            "level_start_index": patch.constant(starts),
        }
    table = patch.reshape(sizer.shape(flat), [-1, 2])
    areas = patch.op("Mul", *(patch.op("Gather", table, axis, axis=1) for axis in (0, 1)))
    return {"spatial_shapes": table, "level_start_index": patch.op("CumSum", areas, 0, exclusive=1)}
