"""Follows elements upstream, through the nodes that only move them or apply constants to them."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from dcnops._convert.analysis import indexing, quantised
from dcnops._convert.analysis.elements import Elements
from dcnops._convert.analysis.normal import Kind, NormalForm, Step
from dcnops._graph.query import is_op, made_by

_LONGEST_PATH = 256  # bounds the work on a graph that is all moves


@dataclass(frozen=True)
class Cut:
    """The same elements, as they are further upstream."""

    elements: Elements
    saves: float
    """The passes over the data that go if a node reads them there."""


@dataclass(frozen=True)
class _Visit:
    value: ir.Value
    columns: np.ndarray
    elements: Elements
    path: tuple["_Visit", ...] = ()
    """The visits downstream of this one, from the first."""


class Lineage:
    def __init__(
        self,
        form: NormalForm,
        start: Elements,
        affine: bool = False,
        edges: np.ndarray | None = None,
        until: Container[ir.Value] = (),
    ) -> None:
        """With `affine`, it passes arithmetic with constants.

        With `edges`, the elements are coordinates in pixels, and it passes their clamping to the
        map. That is part of a border rule. `edges` is each column's (size, margin).
        """
        self._form, self.start, self._affine, self._edges = form, start, affine, edges
        self._visits: dict[ir.Value, list[_Visit]] = defaultdict(list)
        self._roots: list[_Visit] = []
        stack = [_Visit(value, columns, start[columns]) for value, columns in start.by_tensor()]
        self._starts = list(stack)
        while stack:
            visit = stack.pop()
            self._visits[visit.value].append(visit)
            ends = visit.value in until or len(visit.path) >= _LONGEST_PATH
            onward = [] if ends else self._onward(visit)
            stack.extend(onward)
            if not onward:
                self._roots.append(visit)

    def roots(self) -> Elements:
        return _assemble(self._roots)

    def shared(self) -> list[Elements]:
        """In each tensor that holds all of the elements, from the nearest."""
        return [_assemble(visits) for visits in self._shared()]

    def cuts(self) -> list[Cut]:
        """Where a node could read them: in a few sets of tensors, and in each of `shared`."""
        paths = [[v for v in (*root.path, root) if self._is_usable(v)] for root in self._roots]
        sets = [self._starts]
        for back in (3, 2, 1) if all(paths) else ():
            ends = (path[-min(back, len(path))] for path in paths)
            sets.append(list(map(_narrowed, ends, self._roots)))
        sets = [visits for visits in sets if len({visit.value for visit in visits}) > 1]
        options = [visits for visits in sets + self._shared() if all(map(self._is_usable, visits))]
        saves = (
            (lambda visit: -_LONGEST_PATH * len(visit.path)) if self._form.is_wary else self._saves
        )
        return [Cut(_assemble(v), float(np.mean(list(map(saves, v))))) for v in options]

    def _shared(self) -> list[list[_Visit]]:
        whole = (
            v for v in self._visits.values() if sum(len(x.columns) for x in v) == len(self.start)
        )
        return sorted(whole, key=lambda visits: len(visits[0].path))

    def _is_usable(self, visit: _Visit) -> bool:
        """What a quantiser has yet to round may lack a Clip, whose work it left to the range."""
        value, dtype = visit.value, self._form.shapes.dtype(visit.value)
        if quantised.parameters(value) or made_by(value, "DequantizeLinear"):
            return True
        unrounded = any(quantised.parameters(earlier.value) for earlier in visit.path)
        is_real = dtype is not None and dtype.is_floating_point()
        return is_real and not quantised.is_unscaled(value) and not unrounded

    def _saves(self, visit: _Visit) -> int:
        total = 0
        for earlier in visit.path:
            readers = [n for n in earlier.value.consumers() if not is_op(n, "Shape", "Size")]
            others = [n for n in readers if not any(v in self._visits for v in n.outputs)]
            if earlier.path and (others or earlier.value.is_graph_output()):
                break
            total += self._form.step(earlier.value).op_type != "Reshape"
        return total

    def _onward(self, visit: _Visit) -> list[_Visit]:
        form, value, elements = self._form, visit.value, visit.elements
        step, path = form.step(value), (*visit.path, visit)
        if not all(form.trace.shape(source) is not None for source in step.data):
            return []
        if step.kind is Kind.MOVE and step.op_type != "Pad":
            try:
                reads = indexing.moved(form, value, elements.index)
            except indexing.Irregular:
                return []
            return [
                _Visit(source, visit.columns[part], _moved(elements[part], source, at), path)
                for source, part, at in reads
            ]
        if not (self._affine and step.kind is Kind.MAP):
            return []
        variables = [*{source for source in step.data if not form.is_constant(source)}]
        if len(variables) != 1 or not (passed := self._arithmetic(visit, step, variables[0])):
            return []
        at = indexing.broadcast(form, value, variables[0], elements.index)
        return [_Visit(variables[0], visit.columns, _moved(passed, variables[0], at), path)]

    def _arithmetic(self, visit: _Visit, step: Step, variable: ir.Value) -> Elements | None:
        form, elements, first = self._form, visit.elements, step.inputs[0] is variable
        constants = [
            form.array(source).flat[indexing.broadcast(form, visit.value, source, elements.index)]
            for source in step.data
            if source is not variable
        ]
        scale, shift = elements.scale, elements.shift
        sources = (source for source in step.data if source is not variable)
        rounding = max((elements.rounding, *map(form.rounding, sources)))
        with np.errstate(all="ignore"):
            match step.op_type, constants:
                case "Add" | "Sum", _:
                    shift = shift + scale * np.sum(constants, 0, np.float64)
                    scale = scale * (len(step.data) - len(constants))
                case "Sub", [number]:
                    shift = shift + scale * (-number if first else number)
                    scale = scale if first else -scale
                case "Mul", [number]:
                    scale = scale * number
                case "Div", [number] if first:
                    scale = scale / number
                case "Neg", _:
                    scale = -scale
                case "Clip" | "Min" | "Max", [_, *_] if self._edges is not None:
                    size, margin = self._edges[:, visit.columns]
                    pixels = np.array([scale * bound + shift for bound in constants])
                    gaps = np.minimum(abs(pixels), abs(pixels - size))
                    return elements if (gaps <= margin + 2).all() else None
                case _:
                    return None
        if not (np.isfinite(scale).all() and np.isfinite(shift).all()):
            return None
        return replace(elements, scale=scale, shift=shift, rounding=rounding)


def _moved(elements: Elements, source: ir.Value, at: np.ndarray) -> Elements:
    return replace(elements, tensors=(source,), which=np.zeros(at.shape[1], int), index=at)


def _narrowed(visit: _Visit, later: _Visit) -> _Visit:
    """`visit`, for only the columns that go on to `later`."""
    kept = np.isin(visit.columns, later.columns)
    return replace(visit, columns=visit.columns[kept], elements=visit.elements[kept])


def _assemble(visits: list[_Visit]) -> Elements:
    joined = Elements.join([visit.elements for visit in visits])
    return joined[np.argsort(np.hstack([v.columns for v in visits]))] if visits[1:] else joined
