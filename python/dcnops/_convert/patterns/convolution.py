"""DCNv1 and DCNv2: each filter weights every point of some channels."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dcnops._convert.analysis import views
from dcnops._convert.analysis.elements import Elements, ranks
from dcnops._convert.analysis.views import Frame
from dcnops._convert.patterns import factors, window
from dcnops._convert.patterns.match import Match
from dcnops._convert.patterns.sums import PLACES, SampleSum, grouped
from dcnops._errors import Refusal
from dcnops._graph import nodes
from dcnops._schema import Window

NAME = "convolution"


def applies(total: SampleSum) -> bool:
    return bool(total.terms.weights) and window.is_possible(total)


def matches(total: SampleSum) -> Iterator[Match]:
    table = by_group(total)
    for layout in window.LAYOUTS:
        offsets = window.offsets(total, table[:, 0], layout, is_v3=False)
        ordered = np.take_along_axis(table, offsets.starts.order[:, None], 2)
        found = match(total, ordered, layout, offsets.starts.window)
        found.inputs["offset"] = [offsets.view]
        yield found


def by_group(total: SampleSum) -> np.ndarray:
    """The terms as [offset group, channel, point]."""
    terms = total.terms
    key = ranks(total.point, *(mask.identity() for mask in terms.masks))
    table = grouped(ranks(terms.owner, total.plane), total.point, key, terms.owner)
    if np.ptp(np.bincount(terms.owner)):
        raise Refusal("its groups have different sizes")
    return table


def match(total: SampleSum, table: np.ndarray, layout: str, kernel: Window) -> Match:
    """All but the offsets. `table` has the points in the order of `kernel`."""
    form, frame, points = total.form, window.frame(total, layout), table[:, 0].ravel()
    inputs = {"x": [window.image(total, table[..., 0].ravel(), layout)]}
    if masks := [mask[points].probes(PLACES) for mask in total.terms.masks]:
        inputs["mask"] = factors.as_views(form, masks, np.ones(len(points)), frame, "mask")
    settings = kernel.as_lists() | {"group": total.owners, "offset_group": len(table)}
    outputs = total.outputs(np.arange(total.owners * total.filters))
    return Match(
        nodes.convolution_type(inputs),
        inputs,
        settings | ({} if layout == "nchw" else {"layout": layout}),
        views.cheapest(form, outputs, frame, "result"),
        constants=functools.partial(_parameters, total, table, kernel.kernel),
    )


def _parameters(total: SampleSum, ordered: np.ndarray, kernel: Sequence[int]) -> dict[str, Any]:
    """The weight and the bias: each as an array if it is fixed, and else as views."""
    shape = (
        total.owners * total.filters,
        ordered.size // total.owners // ordered.shape[2],
        *kernel,
    )
    weights = [_by_filter(total, weight[ordered.ravel()]) for weight in total.terms.weights]
    found = {"weight": _product(total, weights, shape, "weight")}
    biases = []
    for block in total.addends:
        parts = [Elements.of(block.value, block.index), *block.factors]
        if total.form.is_zero(block.value):
            continue
        if np.ptp(np.bincount(block.owner, minlength=total.owners)):
            raise Refusal("only some of its groups have a bias")
        order = np.argsort(block.owner, kind="stable")
        size = (shape[0], len(order) // total.owners)
        biases.append(_product(total, [_by_filter(total, p[order]) for p in parts], size, "bias"))
    if all(isinstance(bias, np.ndarray) for bias in biases):
        return found | ({"bias": sum(bias.sum(1) for bias in biases)} if biases else {})
    if biases[1:] or len(total.addends[0].owner) > total.owners:
        raise Refusal("its bias is a sum of tensors that can change")
    return found | {"bias": biases[0]}


def _by_filter(total: SampleSum, elements: Elements) -> Elements:
    """From columns by [group, term] to one probe, with columns by [group, filter, term]."""
    columns = np.arange(len(elements)).reshape(total.owners, 1, -1)
    first, step = elements.index[0], elements.index[-1] - elements.index[0]
    index = first[columns] + step[columns] * np.arange(total.filters)[:, None]
    spread = elements.probes([0])[np.broadcast_to(columns, index.shape).ravel()]
    return spread.at(index.reshape(1, -1))


def _product(total: SampleSum, parts: list[Elements], shape: tuple[int, ...], what: str) -> Any:
    numbers, variables = factors.separate(total.form, parts, (1, int(np.prod(shape))))
    if not variables:
        return numbers.reshape(shape)
    block = shape[:1] if what == "bias" else shape
    frame = Frame([], np.zeros((1, 0), int), 0, [block], traces=len(total.batch))
    return factors.as_views(total.form, variables, numbers[0], frame, what)
