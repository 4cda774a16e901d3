"""The arithmetic that makes attention's locations from reference points or boxes, and offsets."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops import _schema as schema
from dcnops._convert.analysis import indexing, views
from dcnops._convert.analysis.budget import Budget
from dcnops._convert.analysis.elements import Elements
from dcnops._convert.analysis.lineage import Cut, Lineage
from dcnops._convert.analysis.normal import NormalForm, between, constant_value
from dcnops._convert.analysis.sizer import Sizer, is_static, release, shape_of
from dcnops._convert.analysis.views import Frame, View
from dcnops._convert.proof import Proof
from dcnops._convert.standard import attention
from dcnops._errors import Refusal
from dcnops._graph import nodes
from dcnops._graph.editor import Editor, Patch
from dcnops._graph.query import attributes, is_op, name_of
from dcnops._graph.trace import Trace

_STEPS = 2**15  # the budget of one site


@dataclass
class _Locations:
    """Probed in two images and for a few queries. The columns are [head, point, (x, y)]."""

    form: NormalForm
    elements: Elements
    frame: Frame
    points: list[int]
    extents: np.ndarray | None
    """Each level's (H, W), unless only the model's caller knows them."""

    def for_each_column(self, by_level: np.ndarray) -> np.ndarray:
        """From [level, 1 or 2]."""
        pairs = np.broadcast_to(by_level, (len(self.points), 2)).repeat(self.points, 0)
        return np.resize(pairs, len(self.elements))


@dataclass
class _Parts:
    reference: View
    offsets: View
    settings: dict[str, Any]


def fold_offsets(editor: Editor, node: ir.Node) -> ir.Node | None:
    if node.op_type != schema.ATTENTION:
        return None
    reasons = []
    try:
        locations = _probe(editor, node)
        for parts in _readings(locations):
            try:
                return _replace(editor, locations.form, node, parts)
            except Refusal as reason:
                reasons.append(reason)
    except Refusal:
        pass  # the node is right as it is
    if reasons:
        node.meta["site"].shortfall = "its locations are not certain to be references plus offsets"
    return None


def _probe(editor: Editor, node: ir.Node) -> _Locations:
    form, roles = (
        NormalForm(editor.shapes, editor.shapes.traces[0], Budget(_STEPS)),
        nodes.inputs(node),
    )
    batch, queries, *block = form.shape(roles["locations"])
    points = attention.points_of(editor.shapes, roles, attributes(node))
    axes = shape_of(editor, roles["locations"])
    if not (axes and all(map(is_static, axes[2:])) and all(points)):
        raise Refusal("its points are unknown")
    last = [batch - 1, queries - 1]
    probes = np.minimum([[0, 0], [1, 0], [0, 1], last], last)
    width = int(np.prod(block))
    index = (probes @ [queries * width, width])[:, None] + np.arange(width)
    heads, is_even = block[0], len(set(points)) == 1
    blocks = [(heads, len(points), points[0], 2)] * is_even + [(heads, sum(points), 2)]
    table = roles["spatial_shapes"]
    return _Locations(
        form,
        Elements.of(roles["locations"], index),
        Frame(axes[:2], probes, 2, [shape for shape in blocks if len(shape) == len(block)]),
        points,
        form.array(table) if form.is_constant(table) else None,
    )


def _readings(locations: _Locations) -> Iterator[_Parts]:
    form, lineage = locations.form, Lineage(locations.form, locations.elements, affine=True)
    moved_only = Lineage(form, locations.elements).roots()
    for total in (*lineage.shared(), moved_only, lineage.roots()):
        for start, step in _operands(form, total, "Add") if _is_private(form, total) else ():
            start, steps = start.with_map(total.scale, total.shift), step.with_map(total.scale, 0)
            roots = Lineage(form, steps, affine=True).roots()
            is_constant = any(form.is_constant(tensor) for tensor, _ in roots.by_tensor())
            if is_constant or roots.identity().max() < len(roots) - 1:
                continue  # each point has an offset of its own
            for offsets, extent in _operands(form, roots, "Mul"):
                yield from _from_boxes(locations, start, offsets.with_map(roots.scale, 0), extent)
            if locations.extents is not None:
                to_pixels = locations.for_each_column(locations.extents[:, ::-1])
                yield from _from_points(
                    locations, start, steps.with_map(total.scale * to_pixels, 0)
                )
            for offsets, _ in itertools.islice(_operands(form, roots, "Div"), 1):
                yield from _from_points(locations, start, offsets.with_map(roots.scale, 0))
            yield from _from_factors(locations, start, steps, roots.scale[0])


def _operands(
    form: NormalForm, elements: Elements, op_type: str
) -> Iterator[tuple[Elements, Elements]]:
    """In both orders, if all of the elements are results of this binary operator."""
    groups = list(elements.by_tensor())
    steps = [form.step(tensor) for tensor, _ in groups]
    if not all(step.op_type == op_type and len(step.data) == 2 for step in steps):
        return
    order, sides = np.argsort(np.hstack([columns for _, columns in groups])), []
    for side in (0, 1):
        reads = (
            Elements.of(
                step.data[side],
                indexing.broadcast(form, tensor, step.data[side], elements.index[:, columns]),
            )
            for step, (tensor, columns) in zip(steps, groups, strict=True)
        )
        sides.append(replace(Elements.join(list(reads))[order], rounding=elements.rounding))
    yield sides[0], sides[1]
    yield sides[1], sides[0]


def _is_private(form: NormalForm, total: Elements) -> bool:
    """Locations that something else reads would still have to be computed."""
    for tensor, _ in total.by_tensor():
        readers = [node for node in tensor.consumers() if not is_op(node, "Shape")]
        if tensor.is_graph_output() or len(readers) > 1:
            return False
    return True


def _from_points(locations: _Locations, start: Elements, pixels: Elements) -> Iterator[_Parts]:
    yield from _parts(locations, [start], Lineage(locations.form, pixels, affine=True).cuts(), {})


def _from_boxes(
    locations: _Locations, start: Elements, offsets: Elements, extent: Elements
) -> Iterator[_Parts]:
    """Constants may have been applied to the box's size as well as to the offsets."""
    form = locations.form
    centres = {found.tensors[0] for found in Lineage(form, start).shared()}
    options = Lineage(form, extent, affine=True).shared()
    extent = next((found for found in options if found.tensors[0] in centres), extent)
    counts = locations.for_each_column(np.array(locations.points)[:, None])
    offsets = offsets.with_map(offsets.scale * extent.scale * counts, 0)
    for cut in reversed(Lineage(form, offsets, affine=True).cuts()):
        found = cut.elements
        scale = found.tidied(found.scale[0, 0])
        if scale and abs(found.scale / scale - 1).max() <= 8 * found.rounding:
            cuts = [Cut(found.with_map(1, found.shift), cut.saves)]
            settings = {} if scale == 0.5 else {"box_scale": scale}
            yield from _parts(locations, [start, extent.with_map(1, 0)], cuts, settings)


def _from_factors(
    locations: _Locations, start: Elements, steps: Elements, scale: np.ndarray
) -> Iterator[_Parts]:
    """A dynamic export may divide by the sizes that it was traced at. Those make boxes."""
    firsts = np.cumsum(locations.points) - locations.points
    factors = scale.reshape(-1, 2)[firsts]
    if (factors != 1).any():
        table = constant_value(
            (factors * np.array(locations.points)[:, None] * 2).astype(np.float32)
        )
        index = locations.for_each_column(np.arange(factors.size).reshape(-1, 2))
        extent = Elements.of(table, np.broadcast_to(index, steps.index.shape))
        rest = steps.with_map(steps.scale / factors.ravel()[index], 0)
        cuts = Lineage(locations.form, rest, affine=True).cuts()
        yield from _parts(locations, [start, extent], cuts, {})


def _parts(
    locations: _Locations, pairs: list[Elements], cuts: list[Cut], settings: dict[str, Any]
) -> Iterator[_Parts]:
    """`pairs` has each column's centre, and perhaps its box's size."""

    def snapped(found: Elements) -> Elements | None:
        is_one = abs(found.scale - 1) <= 4 * found.rounding
        return None if found.shift.any() else found.with_map(np.where(is_one, 1, found.scale), 0)

    form, frame = locations.form, locations.frame
    firsts = 2 * (np.cumsum(locations.points) - locations.points)
    columns = firsts[:, None, None] + len(pairs[0]) * np.arange(len(pairs))[:, None] + [0, 1]
    reference, width = Elements.join(pairs)[columns.ravel()], 2 * len(pairs)
    roots = Lineage(form, reference).roots()
    if frame.axes[1][0] > 1 and (roots.index[2] == roots.index[0]).all():
        return  # one shift for all queries is no reference
    if roots.identity().max() < width:  # the same for every level
        reference = reference[:width]
    own = replace(frame, blocks=[(len(reference) // width, width)])
    if (roots.index[1] == roots.index[0]).all() and max(frame.axes[0]) > 1:  # and every image
        own = replace(
            own, axes=[(1,) * len(frame.axes[0]), frame.axes[1]], places=frame.places * [0, 1]
        )
    try:
        offsets = views.cheapest(form, cuts, frame, "offsets", snapped)
        start = views.cheapest(form, Lineage(form, reference).cuts(), own, "references")
    except Refusal:
        return
    if offsets.cost[0] <= 0:  # so that the Add, at least, is saved
        yield _Parts(start, offsets, settings)


def _replace(editor: Editor, form: NormalForm, node: ir.Node, parts: _Parts) -> ir.Node:
    roles, shapes = nodes.inputs(node), editor.shapes
    old, settings = roles.pop("locations"), attributes(node) | parts.settings
    leaves = {*parts.reference.sources, *parts.offsets.sources}
    replaced = between(form, old, leaves)
    with Patch(editor, name_of(node)) as patch:
        sizer = Sizer(patch, [*parts.offsets.sources, roles["weights"], old], set(replaced))
        roles |= {"offsets": parts.offsets.build(sizer), "reference": parts.reference.build(sizer)}
        _require_shapes(shapes.exact, roles, old)
        again = patch.reshape(
            attention.from_offsets(patch, roles, settings), patch.op("Shape", old)
        )
        Proof(shapes, form.budget, old, leaves).require_equal(again)
        roles = {role: patch.folded(value) for role, value in patch.in_one_type(roles).items()}
        new = patch.ours(schema.ATTENTION_FROM_OFFSETS, roles, settings)
        patch.commit(node.outputs[0], patch.cast(new.outputs[0], shapes.dtype(node.outputs[0])))
    release(editor, replaced)
    site = new.meta["site"] = node.meta["site"]
    site.becomes = new.op_type
    site.folded.append("locations")
    return new


def _require_shapes(exact: Trace, roles: dict[str, ir.Value], locations: ir.Value) -> None:
    """The node broadcasts less than standard operators do."""
    shape, reference = exact.shape(locations), exact.shape(roles["reference"])
    fits = shape and reference and reference[0] in (1, shape[0]) and reference[1] == shape[1]
    if not (fits and exact.shape(roles["offsets"]) == shape):
        raise Refusal("its references may be of other queries")
