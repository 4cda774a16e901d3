"""Sizes that change with the model's input, and the nodes that give them at run time."""

import itertools
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import onnx_ir as ir

from dcnops._errors import Refusal
from dcnops._graph.editor import Editor, Patch
from dcnops._graph.query import attributes, is_op, made_by, name_of, operands

Size = tuple[int, ...]
"""Its value in each trace."""


def is_static(size: Size) -> bool:
    return len(set(size)) == 1


class Sizer:
    """Copies a size from one that changes alike: an axis of a tensor that stays, or an entry of a
    shape that the graph computes. It looks only where the tensors `doomed` come from."""

    def __init__(
        self, patch: Patch, near: Iterable[ir.Value], doomed: Collection[ir.Value]
    ) -> None:
        self.patch = patch
        self._known: dict[Size, Callable[[], ir.Value]] = {}
        self._spare: dict[Size, Callable[[], ir.Value]] = {}
        for size, make in self._search(near, doomed):
            self._known.setdefault(size, make)

    def fall_back_on(self, values: Iterable[ir.Value]) -> None:
        """On the axes of doomed tensors, which then have to stay."""
        for value in values if self.patch.editor.shapes.dynamic else ():
            for size, make in self._axes(value):
                self._spare.setdefault(size, make)

    def size(self, size: Size) -> Any:
        """A list of one int, or a value that holds one."""
        if is_static(size):
            return [size[0]]
        if not (make := self._known.get(size) or self._spare.get(size)):
            raise Refusal("its sizes cannot be followed for every input")
        return make()

    def shape(self, sizes: Sequence[Size]) -> Any:
        if all(map(is_static, sizes)):
            return [size[0] for size in sizes]
        return self.patch.join(*map(self.size, sizes))

    def real(self, *sizes: Size) -> ir.Value:
        return self.patch.folded(
            self.patch.op("Cast", self.shape(sizes), to=int(ir.DataType.FLOAT))
        )

    def reshape(self, value: ir.Value, sizes: Sequence[Size]) -> ir.Value:
        if shape_of(self.patch.editor, value) == list(sizes):
            return value
        unknown = [size for size in sizes if not is_static(size) and size not in self._known]
        inferred = [(-1,) if [size] == unknown else size for size in sizes]
        # A batch may be empty, and then its 0 must not copy another axis.
        is_literal = len(unknown) != 1 and not all(map(is_static, sizes))
        settings = {"allowzero": 1} if is_literal and self.patch.editor.opset >= 14 else {}
        return self.patch.op("Reshape", value, self.shape(inferred), **settings)

    def _search(
        self, near: Iterable[ir.Value], doomed: Collection[ir.Value]
    ) -> Iterator[tuple[Size, Callable[[], ir.Value]]]:
        patch, queue, seen, targets = self.patch, deque(near), set[ir.Value](), list[ir.Value]()
        while queue and patch.editor.shapes.dynamic:
            if (value := queue.popleft()) in seen:
                continue
            seen.add(value)
            if value not in doomed:
                yield from self._axes(value)
            elif node := value.producer():
                is_shaped = is_op(node, "Reshape", "Expand")
                queue.extend(operands(node)[:1] if is_shaped else operands(node))
                targets += operands(node)[1:] if is_shaped else []
        for target in targets:
            joined = made_by(target, "Concat")
            for part in operands(joined) if joined else [target]:
                if all(trace.is_constant(part) for trace in patch.editor.shapes.traces):
                    yield from self._entries(part)

    def _axes(self, value: ir.Value) -> Iterator[tuple[Size, Any]]:
        patch, sizes = self.patch, shape_of(self.patch.editor, value) or []
        for axis, size in enumerate(sizes):
            yield size, lambda axis=axis: patch.sizes(value, axis)
        for axis, pair in enumerate(itertools.pairwise(sizes)):
            if not any(map(is_static, pair)):
                area = tuple(a * b for a, b in zip(*pair, strict=True))
                yield area, lambda a=axis: patch.op("ReduceProd", patch.sizes(value, a, a + 1))

    def _entries(self, part: ir.Value) -> Iterator[tuple[Size, Any]]:
        arrays = [trace.array(part).tolist() for trace in self.patch.editor.shapes.traces]
        for at, size in enumerate(zip(*arrays, strict=False)):
            yield size, lambda at=at: self.patch.op("Gather", part, [at]) if arrays[0][1:] else part


def shape_of(editor: Editor, value: ir.Value) -> list[Size] | None:
    shapes: list[Any] = [trace.shape(value) for trace in editor.shapes.traces]
    if None in shapes or len(set(map(len, shapes))) > 1:
        return None
    return list(zip(*shapes, strict=True))


def release(editor: Editor, replaced: Sequence[ir.Value]) -> None:
    """Removes the tensors that are still computed only for their shape.

    `replaced` has the values that a new node has made needless, each before its sources.
    """
    doomed, exact = set(replaced), editor.shapes.exact
    for value in replaced:
        readers, sizes = list(value.consumers()), shape_of(editor, value)
        if not sizes or value.is_graph_output() or not all(is_op(n, "Shape") for n in readers):
            continue
        for reader in readers:
            part = slice(*map(attributes(reader).get, ("start", "end")))
            with Patch(editor, name_of(reader)) as patch:
                try:
                    shape = patch.op("Identity", Sizer(patch, [value], doomed).shape(sizes[part]))
                    is_equal = (
                        exact.array(shape).tolist() == exact.array(reader.outputs[0]).tolist()
                    )
                except Refusal:
                    continue
                if is_equal:
                    patch.commit(reader.outputs[0], shape)
