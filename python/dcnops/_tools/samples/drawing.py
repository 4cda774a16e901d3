"""A sheet with a panel for each layer: the points of a few outputs, over the model's input."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageOps

from dcnops._errors import ModelError, plain
from dcnops._graph import saving
from dcnops._ort import cpu_session
from dcnops._tools.samples.points import Points

_SIDE, _MARGIN = 384, 24  # pixels; points just outside the map show in the margin
_POINTS = 300  # about as many as stay legible


def image_format(path: Path) -> str:
    name = Image.registered_extensions().get(path.suffix.lower())
    if name not in Image.SAVE:
        raise ModelError(f"cannot write {path}: its name must end as an image's does, as in .png")
    return name


def backdrop(feeds: cpu_session.Arrays) -> Image.Image:
    """The first input that looks like an image, dimmed; or else plain grey."""
    for array in feeds.values():
        axis = next((a for a in (1, 3) if array.ndim == 4 and array.shape[a] in (1, 3)), None)
        if axis and array.size:
            pixels = np.nan_to_num(np.moveaxis(array, axis, 3)[0].astype(np.float32)).astype(float)
            levels = 170 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)
            colour = np.broadcast_to(levels, (*levels.shape[:2], 3)).astype(np.uint8)
            return ImageOps.contain(Image.fromarray(colour), (_SIDE, _SIDE))
    return Image.new("RGB", (_SIDE, _SIDE), "dimgrey")


def panel(name: str, points: Points, picture: Image.Image) -> Image.Image:
    """Each chosen output has a colour: a ring at the mean of its points before they moved."""
    result = ImageOps.expand(picture, _MARGIN)
    pen = ImageDraw.Draw(result)

    def on_panel(pixels: np.ndarray) -> np.ndarray:
        return (pixels + 0.5) / points.extents * picture.size + _MARGIN

    for index, output in enumerate(_chosen(points)):
        colour = ImageColor.getrgb(f"hsv({index * 137 % 360}, 85%, 100%)")
        moved = points.positions[0, output]
        centre = on_panel(moved - points.offsets[0, output]).mean(axis=0)
        for (x, y), radius, fill in [
            (centre, 4, None),
            *((p, 1.5, colour) for p in on_panel(moved)),
        ]:
            if 0 <= x < result.width and 0 <= y < result.height:
                pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill, colour)
    pen.text((_MARGIN, 4), plain(name)[-70:].encode("ascii", "replace").decode(), "white")
    return result


def save(panels: Sequence[Image.Image], path: Path) -> None:
    if not panels:
        raise ModelError(f"cannot draw {path}: no deformable layer ran")
    columns, (width, height) = math.ceil(math.sqrt(len(panels))), panels[0].size
    sheet = Image.new("RGB", (columns * width, math.ceil(len(panels) / columns) * height))
    for index, image in enumerate(panels):
        sheet.paste(image, (index % columns * width, index // columns * height))
    sheet.save(content := io.BytesIO(), image_format(path))
    saving.save_bytes(content.getvalue(), path)


def _chosen(points: Points) -> np.ndarray:
    """Outputs that are spread evenly over the map, or over the queries."""
    _, outputs, each, _ = points.positions.shape
    side = min(max(math.isqrt(_POINTS // each), 2), 3 if each > 1 else 12)

    def spread(size: int, count: int) -> np.ndarray:
        return np.unique(((np.arange(count) + 0.5) * size / count).astype(int))

    if points.plane is None:
        return spread(outputs, side**2)
    height, width = points.plane
    return np.add.outer(spread(height, side) * width, spread(width, side)).ravel()
