"""The golden files, as calls of dcnops.numpy."""

from dataclasses import dataclass
from pathlib import Path

import dcnops.numpy as ops
import numpy as np

GOLDEN = Path(__file__).parents[2] / "golden"


@dataclass
class Case:
    function: object
    arrays: dict  # the floating-point ones, by argument, with the input first
    options: dict
    expected: np.ndarray

    def run(self, **changes):
        return self.function(**{**self.arrays, **self.options, **changes})

    def check(self, actual, tolerance=2e-5):
        np.testing.assert_allclose(actual, self.expected, rtol=tolerance, atol=tolerance)


def _members(file):
    cases = {}
    for key, array in np.load(GOLDEN / f"{file}.npz").items():
        case, _, member = key.partition(".")
        cases.setdefault(case, {})[member] = array.tolist() if member == "ints" else array
    return cases.items()


def _steps(ints):
    return {"stride": ints[2:4], "padding": ints[4:6], "dilation": ints[6:8]}


def _cases():
    for name, m in _members("conv"):
        given = {key: m[key] for key in ("offset", "weight", "bias", "mask") if key in m}
        arrays = {"input": m["x"], **given}
        yield f"conv {name}", Case(ops.deform_conv2d, arrays, _steps(m["ints"]), m["y"])
    for name, m in _members("dcn_v3"):
        ints = m["ints"]
        options = _steps(ints) | dict(kernel_size=ints[:2], groups=ints[8], softmax=ints[11])
        options |= dict(offset_scale=m["offset_scale"], remove_center=ints[10])
        arrays = {"input": m["x"], "offset": m["offset"], "mask": m["mask"]}
        yield f"v3 {name}", Case(ops.dcn_v3, arrays, options, m["y"])
        arrays = {"input": m["x"], "offset_mask": m["offset_mask"]}
        yield f"v4 {name}", Case(ops.dcn_v4, arrays, options, m["y"])
    for name, m in _members("sample"):
        options = {"align_corners": m["ints"][0], "border": ("zero", "clamp")[m["ints"][1]]}
        arrays = {"input": m["x"], "grid": m["grid"]}
        yield f"sample {name}", Case(ops.sample, arrays, options, m["y"])
    for name, m in _members("attention"):
        heads, softmax, *levels = m["ints"]
        levels = np.reshape(levels, (-1, 3))
        options = dict(spatial_shapes=levels[:, :2], points=levels[:, 2], softmax=softmax)
        arrays = {
            "value": m["x"].reshape(*m["x"].shape[:2], heads, -1),
            "sampling_locations": m["locations"].reshape(2, 5, heads, -1, 2),
            "attention_weights": m["weights"].reshape(2, 5, heads, -1),
        }
        options["level_start_index"] = None
        yield f"attention {name}", Case(ops.deformable_attention, arrays, options, m["y"])
    x = np.arange(-60, 60, dtype=np.float32).reshape(2, 3, 4, 5) / 8
    yield "swish", Case(ops.swish, {"input": x}, {"alpha": 1.5}, x / (1 + np.exp(-1.5 * x)))


CASES = dict(_cases())
