"""Our nodes, their attributes and their window, as detail/node has them in C++."""

from collections.abc import Callable, Mapping, Sequence
from operator import floordiv
from typing import Any, NamedTuple

from dcnops._errors import Refusal

DOMAIN = "custom.op.dcn"

DCN_V1 = "DeformableConv"
DCN_V2 = "DCNv2"
DCN_V2_PACKED = "DCNv2Packed"
DCN_V1_MODULE = "DeformableConvModule"
DCN_V2_MODULE = "DCNv2Module"
DCN_V3 = "DCNv3"
DCN_V4 = "DCNv4"
ATTENTION = "DeformableAttention"
ATTENTION_FROM_OFFSETS = "DeformableAttentionFromOffsets"
SAMPLE = "Sample"
SWISH = "Swish"
HARD_SWISH = "HardSwish"

_LEVELS = ("x", "spatial_shapes", "level_start_index")
_MODULE = ("x", "offset_weight", "offset_bias", "weight", "bias")
ROLES = {
    DCN_V1: ("x", "offset", "weight", "bias"),
    DCN_V2: ("x", "offset", "mask", "weight", "bias"),
    DCN_V2_PACKED: ("x", "offset_mask", "weight", "bias"),
    DCN_V1_MODULE: _MODULE,
    DCN_V2_MODULE: _MODULE,
    DCN_V3: ("x", "offset", "mask"),
    DCN_V4: ("x", "offset_mask"),
    ATTENTION: (*_LEVELS, "locations", "weights"),
    ATTENTION_FROM_OFFSETS: (*_LEVELS, "offsets", "weights", "reference"),
    SAMPLE: ("x", "grid"),
    SWISH: ("x",),
    HARD_SWISH: ("x",),
}
MODULES = {DCN_V1_MODULE: 2, DCN_V2_MODULE: 3}
"""With the outputs of their offset convolution for each point."""
CONVOLUTIONS = (DCN_V1, DCN_V2, DCN_V2_PACKED, *MODULES)
AGGREGATIONS = (DCN_V3, DCN_V4)
ATTENTIONS = (ATTENTION, ATTENTION_FROM_OFFSETS)
ACTIVATIONS = (SWISH, HARD_SWISH)
INTEGER_ROLES = _LEVELS[1:]
MAP_ROLES = ("x", "offset", "mask", "offset_mask")
"""The inputs that the attribute `layout` describes."""

# These two are in the order of the C library's enumerations.
BORDERS = ("zero", "clamp", "clamp_inside")
PRECISIONS = ("full", "bits16", "bits8")
ACTIVATION_PARAMETERS = {
    **{"none": 0, "relu": 0, "leaky_relu": 1, "clip": 2},
    **{"sigmoid": 0, "swish": 1, "hard_swish": 2, "mish": 0},
}


class Window(NamedTuple):
    """That of DCNv1 to v4. Pairs are (h, w), and `pads` is [top, left, bottom, right]."""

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

    @property
    def points(self) -> int:
        return self.kernel[0] * self.kernel[1]

    def scaled_points(self, scale: float, without_centre: bool) -> list[tuple[float, float]]:
        """The (x, y) of DCNv3's points in the first window, column by column."""

        def place(axis: int, cell: int) -> float:
            centre = (self.reach(axis) - 1) // 2
            return centre + scale * (cell * self.dilations[axis] - centre)

        rows, columns = self.kernel
        hole = (rows // 2, columns // 2) if without_centre else None
        cells = [(i, j) for j in range(columns) for i in range(rows) if (i, j) != hole]
        return [(place(1, j), place(0, i)) for i, j in cells]

    def positions(self, axis: int, size: Any, divide: Callable[[Any, int], Any] = floordiv) -> Any:
        """How often it fits along an axis of the input, whose size may be symbolic."""
        if self.auto_pad:
            return divide(size - 1, self.strides[axis]) + 1
        padding = sum(self.pads[axis :: len(self.strides)])
        return divide(size + padding - self.reach(axis), self.strides[axis]) + 1

    def output(self, extent: Sequence[int | None]) -> list[Any]:
        """(Ho, Wo) for an input of (H, W). What is unknown gives None."""
        sizes: list[int | None] = [None, None]
        for axis, size in enumerate(extent):
            if size is not None and (self.auto_pad or self.kernel[axis]):
                sizes[axis] = count = self.positions(axis, size)
                if count < 1:
                    raise Refusal(f"its kernel does not fit in the padded input, of size {size}")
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

    def resolved(self, extent: Sequence[int | None]) -> "Window":
        """With `pads` in the place of `auto_pad`, if they are known."""
        pads = self.pads_for(extent) if all(self.kernel) else None
        return self._replace(pads=pads, auto_pad=None) if pads else self


def module_pays(window: Window, offset_channels: int) -> bool:
    """Whether a module is faster than its two layers. docs/performance.md has the times."""
    is_small = tuple(window.kernel) in ((1, 1), (3, 3)) and max(window.dilations) == 1
    return is_small and max(window.strides) <= 2 and offset_channels <= 8192
