"""A wrong argument of dcnops.numpy is named."""

import dcnops.numpy as ops
import numpy as np
import pytest
from dcnops._native.library import library_path

from .cases import CASES

KINDS = ["conv plain", "v3 plain", "v4 plain", "attention even", "sample zeros"]
ARRAYS = [(kind, name) for kind in KINDS for name in CASES[kind].arrays]


@pytest.mark.parametrize(("kind", "name"), [*ARRAYS, ("swish", "input")])
def test_a_wrong_type(kind, name):
    case = CASES[kind]
    for dtype in (np.int32, np.uint8, bool, np.complex64, object, str):
        with pytest.raises(TypeError, match=f"^{name} must hold floating-point numbers"):
            case.run(**{name: np.ones(case.arrays[name].shape, dtype)})
    with pytest.raises(ValueError, match=f"^{name} is not an array"):
        case.run(**{name: [[1.0], [1.0, 2.0]]})


@pytest.mark.parametrize(("kind", "name"), ARRAYS)
def test_a_wrong_rank(kind, name):
    case = CASES[kind]
    for array in (case.arrays[name][0], np.float32(1)):
        with pytest.raises(ValueError, match=f"^{name} must have"):
            case.run(**{name: array})


def cut(kind, name, axis):
    return {name: np.delete(CASES[kind].arrays[name], 0, axis)}


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        (
            "conv plain",
            cut("conv plain", "offset", 2),
            r"offset .* \[1, 18, 6, 7\], but has \[1, 18, 5",
        ),
        ("conv plain", cut("conv plain", "offset", 1), r"offset's channels \(17\)"),
        ("conv plain", cut("conv plain", "mask", 1), "mask must have shape"),
        ("conv plain", cut("conv plain", "bias", 0), "bias must have shape"),
        ("conv plain", cut("conv plain", "weight", 1), r"weight's second extent \(7\)"),
        ("conv plain", {"weight": np.ones((9, 8, 0, 3))}, "weight must have a kernel"),
        ("conv plain", {"offset": None}, "offset must hold"),
        ("conv plain", {"stride": 0}, "stride must be"),
        ("conv plain", {"padding": (1, 1, 1, 1)}, "padding must be"),
        ("conv plain", {"dilation": 2**64 + 1}, "dilation must be"),
        ("conv plain", {"precision": "int8"}, "precision must be one of full, bits16, bits8"),
        ("conv plain", {"threads": -1}, "threads must be from 0 to 4096"),
        ("conv plain", {"threads": 1.5}, "threads must be an integer"),
        ("v3 plain", {"mask": None}, "mask must hold"),
        ("v3 plain", {"groups": 5}, r"groups \(5\)"),
        ("v3 plain", {"groups": 2.0}, "groups must be an integer"),
        ("v3 plain", {"offset_scale": np.nan}, "offset_scale"),
        ("v3 plain", {"offset_scale": "1"}, "offset_scale must be a number"),
        ("v4 plain", {"offset_mask": np.ones((2, 4, 5, 53))}, "at least 54 channels"),
        ("attention even", {"spatial_shapes": [(6, 4), (4, 2)]}, "4x2 from token 24 does not fit"),
        ("attention even", {"spatial_shapes": [(6.0, 4), (3, 2)]}, "spatial_shapes must hold int"),
        ("attention even", {"level_start_index": [0]}, "level_start_index must have shape"),
        ("attention even", {"points": [4, 3]}, "sum to 8"),
        ("sample zeros", cut("sample zeros", "grid", 3), "grid must have shape"),
        ("sample zeros", {"input": np.ones((2, 5, 0, 7))}, "input"),
        ("sample zeros", {"border": "zeros"}, "border must be one of zero, clamp, clamp_inside"),
    ],
)
def test_a_wrong_shape_or_setting(kind, changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        CASES[kind].run(**changes)


@pytest.mark.parametrize(
    "shape", [(2, 5, 2, 3), (3, 5, 2, 2), (2, 4, 2, 2), (2, 5, 3, 4), (5, 2, 2)]
)
def test_wrong_reference_points(shape):
    value, offsets, weights = CASES["attention even"].arrays.values()
    with pytest.raises(ValueError, match=r"^reference_points must"):
        ops.deformable_attention_from_offsets(
            value, [(6, 4), (3, 2)], None, offsets, weights, np.ones(shape)
        )


def test_a_library_that_is_not_there(monkeypatch, tmp_path):
    monkeypatch.setenv("DCNOPS_LIBRARY", str(tmp_path / "missing.so"))
    with pytest.raises(FileNotFoundError, match=r"DCNOPS_LIBRARY names .*missing\.so"):
        library_path()
