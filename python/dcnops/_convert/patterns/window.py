"""What DCNv1 to v3 share: points that start in a window around each output pixel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dcnops._convert.analysis import views
from dcnops._convert.analysis.elements import Elements
from dcnops._convert.analysis.lineage import Cut, Lineage
from dcnops._convert.analysis.sizer import Size
from dcnops._convert.analysis.views import Frame, View
from dcnops._convert.patterns.sums import SampleSum
from dcnops._errors import Refusal
from dcnops._schema import Window

LAYOUTS = {"nchw": 1, "nhwc": 3}  # the axis of the channels
_SLACK = 0.3  # pixels, for a window that was rounded to float16. The proof is far stricter.
_IRREGULAR = "its points do not start in a regular window"


@dataclass
class Starts:
    """Where the points are if all offsets are zero."""

    window: Window
    scale: float
    """Of the offsets and of the window, about its centre."""
    order: np.ndarray
    """Of each group's points, as the node takes them."""
    misfit: float
    """How many pixels they are from that window."""

    @property
    def has_centre(self) -> bool:
        return self.order.shape[1] == self.window.kernel[0] * self.window.kernel[1]


@dataclass
class Offsets:
    starts: Starts
    view: View


def frame(total: SampleSum, layout: str) -> Frame:
    """That of the offsets, the mask and the output."""
    rows = tuple(a // b for a, b in zip(total.places, total.width, strict=True))
    places = np.column_stack([total.probes[:, 0], *np.divmod(total.probes[:, 1], total.width[0])])
    return Frame([total.batch, rows, total.width], places, LAYOUTS[layout])


def is_possible(total: SampleSum) -> bool:
    """At one place, a window also describes a lookup around a given point."""
    return max(total.places) > 1 or total.is_free or total.region.has_gathers


def image(total: SampleSum, columns: np.ndarray, layout: str) -> View:
    """The planes of these terms, as the channels of one tensor."""
    if len({total.map(term).extent for term in _of_each_sampler(total)}) > 1:
        raise Refusal("its maps have different sizes")
    axes: list[Size] = [total.batch, *total.extent(0)]
    last = np.array([size[0] for size in axes]) - 1
    places = np.minimum([[0, 0, 0], *np.eye(3, dtype=int), last], last)
    cuts = Lineage(total.form, total.pixels(columns, places[:, None])).cuts()
    return views.cheapest(total.form, cuts, Frame(axes, places, LAYOUTS[layout]), "input")


def offsets(total: SampleSum, points: np.ndarray, layout: str, is_v3: bool) -> Offsets:
    """`points` has a term for each [group, point]."""
    found, places = [], frame(total, layout)
    for cut in total.coordinates(points.ravel(), "xy" if is_v3 else "yx").cuts():
        elements, tolerance = cut.elements, 4 * cut.elements.rounding
        shift = elements.shift.reshape(len(places.places), *points.shape, 2)
        for scale in _scales(elements) if is_v3 else [1.0]:
            if not (starts := _starts(total, shift[..., :: -1 if is_v3 else 1], scale, is_v3)):
                continue
            columns = 2 * (starts.order + points.shape[1] * np.arange(len(points))[:, None])
            ordered = elements[(columns[..., None] + [0, 1]).ravel()]
            rest = ordered.scale[0] / scale
            ordered = ordered.with_map(np.where(abs(rest - 1) > tolerance + 1e-6, rest, 1), 0)
            if view := views.fit(total.form, Cut(ordered, cut.saves), places):
                found.append(Offsets(starts, view))
    if not found:
        raise Refusal(_IRREGULAR)
    # Upstream of the offsets lies their bias, which may be small.
    best = min(each.starts.misfit for each in found) + 1e-5
    closest = (each for each in reversed(found) if each.starts.misfit <= best)
    return min(closest, key=lambda each: each.view.cost)


def _scales(coordinates: Elements) -> list[float]:
    """DCNv3's may be that of its offsets. If a simplifier has moved that into the layer before,
    only the gaps of the window tell it, with a dilation of up to three."""
    gaps = np.diff(np.sort(coordinates.shift[0].reshape(-1, 2), axis=0), axis=0)
    found = [coordinates.scale[0, 0], *gaps[gaps > 0.1].min(initial=1e9) / np.arange(1, 4)]
    return [coordinates.tidied(scale) for scale in (*found[::-1], 1) if 0 < scale < 1e3]


def _of_each_sampler(total: SampleSum) -> Sequence[int]:
    return np.unique(total.terms.sampler, return_index=True)[1].tolist()


def _starts(total: SampleSum, shift: np.ndarray, scale: float, is_v3: bool) -> Starts | None:
    """`shift` is where the points start: [probe, group, point, (y, x)]."""
    low = shift[0, 0].min(0)
    spread = (shift[0] - low) / scale
    cells = spread.round().astype(int)
    kernel = np.array([len(np.unique(cells[..., axis])) for axis in (0, 1)])
    dilations = np.maximum(cells.max((0, 1)) // np.maximum(kernel - 1, 1), 1)
    numbering = np.array([1, kernel[0]] if is_v3 else [kernel[1], 1])
    numbers, wanted = cells // dilations @ numbering, np.arange(kernel.prod())
    if is_v3 and numbers.shape[1] < len(wanted):
        wanted = np.delete(wanted, kernel // 2 @ numbering)
    if (cells % dilations).any() or not all(np.array_equal(n, wanted) for n in np.sort(numbers)):
        return None

    before = dilations * (kernel - 1) // 2 * (1 - scale) - low
    places, extent = frame(total, "nchw"), np.array(total.map(0).extent)
    size, reach = np.array([axis[0] for axis in places.axes[1:]]), dilations * (kernel - 1) + 1
    errors, before = [spread - cells, before - before.round()], before.round().astype(int)
    travel = (shift[-1, 0, 0] - shift[0, 0, 0]) / np.maximum(size - 1, 1)
    strides = np.where(size > 1, travel.round(), np.maximum(extent + 2 * before - reach + 1, 1))
    errors.append(shift[:, 0, 0] - shift[0, 0, 0] - places.places[:, 1:] * strides)
    misfit = max(abs(error).max() for error in errors)
    if misfit > _SLACK or strides.min() < 1 or before.min() < 0:
        return None
    strides = strides.astype(int)
    is_even = (extent + 2 * before - reach) // strides + 1 == size
    after = np.where(is_even, before, np.maximum((size - 1) * strides + reach - extent - before, 0))
    if ((extent + before + after - reach) // strides + 1 != size).any():
        return None
    pads = [*before.tolist(), *after.tolist()]
    window = Window(kernel.tolist(), strides.tolist(), dilations.tolist(), pads)
    return Starts(window, scale, np.argsort(numbers), misfit)
