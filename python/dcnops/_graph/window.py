"""The sliding window of DCNv1 to v4."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dcnops._errors import Refusal


@dataclass(frozen=True)
class Window:
    """Pairs are (h, w), and `pads` is [top, left, bottom, right]."""

    kernel: Sequence[Any]
    """Its sizes are None while they are unknown."""
    strides: Sequence[int]
    dilations: Sequence[int]
    pads: Sequence[int]
    auto_pad: str | None = None
    """SAME_UPPER or SAME_LOWER, which overrides `pads`."""

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Window":
        """Reads what either of the two methods below wrote."""

        def pair(name: str, stem: str, absent: int | None) -> list[Any]:
            return settings.get(name) or [settings.get(f"{stem}_{a}", absent) for a in "hw"]

        return cls(
            pair("kernel_shape", "kernel", None),
            pair("strides", "stride", 1),
            pair("dilations", "dilation", 1),
            (pair("pads", "pad", 0) * 2)[:4],
            settings.get("auto_pad"),
        )

    def as_lists(self) -> dict[str, Any]:
        """The attributes of a convolution, as ONNX spells them."""
        padding = {"auto_pad": self.auto_pad} if self.auto_pad else {"pads": list(self.pads)}
        kernel = {"kernel_shape": list(self.kernel)} if all(self.kernel) else {}
        return {**padding, "strides": list(self.strides), "dilations": [*self.dilations], **kernel}

    def by_axis(self) -> dict[str, Any]:
        """The attributes of DCNv3 and DCNv4, as InternImage spells them where it can."""
        pairs = {"kernel": self.kernel, "stride": self.strides, "dilation": self.dilations}
        settings: dict[str, Any] = {}
        if self.auto_pad:
            settings["auto_pad"] = self.auto_pad
        elif self.pads[:2] != self.pads[2:]:
            settings["pads"] = list(self.pads)
        else:
            pairs["pad"] = self.pads[:2]
        for stem, pair in pairs.items():
            settings[f"{stem}_h"], settings[f"{stem}_w"] = pair
        return settings

    def reach(self, axis: int) -> int:
        return self.dilations[axis] * (self.kernel[axis] - 1) + 1

    def scaled_points(self, scale: float, without_centre: bool) -> np.ndarray:
        """The (x, y) of DCNv3's points in the first window, column by column."""
        kernel, dilation = np.flip(self.kernel), np.flip(self.dilations)
        cells = np.indices(tuple(kernel)).reshape(2, -1).T
        if without_centre:
            cells = cells[(cells != kernel // 2).any(axis=1)]
        centre = dilation * (kernel - 1) // 2
        return centre + scale * (cells * dilation - centre)

    def output(self, extent: Sequence[int | None]) -> list[Any]:
        """(Ho, Wo) for an input of (H, W). What is unknown gives None."""
        sizes: list[int | None] = [None, None]
        for axis, size in enumerate(extent):
            if size is None or not (self.auto_pad or self.kernel[axis]):
                continue
            room = size - 1 if self.auto_pad else size + sum(self.pads[axis::2]) - self.reach(axis)
            if room < 0:
                raise Refusal(f"its kernel does not fit in the padded input, of size {size}")
            sizes[axis] = room // self.strides[axis] + 1
        return sizes

    def pads_for(self, extent: Sequence[int | None]) -> list[int] | None:
        """None if they depend on a size that is unknown."""
        if not self.auto_pad:
            return list(self.pads)
        totals = []
        for axis, size in enumerate(extent):
            if size is None and self.strides[axis] > 1:
                return None
            totals.append(max(self.reach(axis) - 1 - ((size or 1) - 1) % self.strides[axis], 0))
        less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
        return less + more if self.auto_pad == "SAME_UPPER" else more + less
