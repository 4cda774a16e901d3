"""The geometry of a sliding window."""

from dataclasses import dataclass

from ._checks import IntOrPair, Pair, pair


@dataclass(frozen=True)
class Window:
    """Each field is (height, width)."""

    kernel: Pair
    stride: Pair
    padding: Pair
    dilation: Pair

    @classmethod
    def of(
        cls, kernel_size: IntOrPair, stride: IntOrPair, padding: IntOrPair, dilation: IntOrPair
    ) -> "Window":
        return cls(
            pair("kernel_size", kernel_size, 1),
            pair("stride", stride, 1),
            pair("padding", padding, 0),
            pair("dilation", dilation, 1),
        )

    @property
    def taps(self) -> int:
        return self.kernel[0] * self.kernel[1]

    def reach(self, axis: int) -> int:
        """The distance from the first tap to the last."""
        return self.dilation[axis] * (self.kernel[axis] - 1)

    def output_size(self, height: int, width: int) -> list[int]:
        output = [
            (size + 2 * self.padding[axis] - self.reach(axis) - 1) // self.stride[axis] + 1
            for axis, size in enumerate((height, width))
        ]
        if any(size < 1 for size in output):
            raise ValueError(f"the {height}x{width} input is smaller than the kernel of {self}")
        return output
