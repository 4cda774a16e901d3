"""dcnops.numpy gives PyTorch's results, on every kind of array."""

import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dcnops.numpy as ops
import numpy as np
import pytest
from dcnops._native import calls, packing
from dcnops._native.library import library

from .cases import CASES


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def unaligned(array):
    return np.frombuffer(b"x" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def field(array):
    """Its strides are no multiple of its element's size."""
    records = np.zeros(array.shape, [("value", array.dtype), ("tag", "u1")])
    records["value"] = array
    return records["value"]


def moved(source, target):
    def store(array):
        axes = (min(source, array.ndim - 1), min(target, array.ndim - 1))
        return np.moveaxis(np.moveaxis(array, *axes).copy(), *axes[::-1])

    return store


FORMS = {
    "dense": np.array,
    "Fortran order": np.asfortranarray,
    "second axis innermost": moved(1, 3),
    "last axis second": moved(3, 1),
    "negative strides": lambda array: np.flip(np.flip(array).copy()),
    "every other element": lambda array: array.repeat(2, -1)[..., ::2],
    "within a larger array": lambda a: np.pad(a, 1, constant_values=np.nan)[
        (slice(1, -1),) * a.ndim
    ],
    "read-only": read_only,
    "unaligned": unaligned,
    "a record's field": field,
    "other byte order": lambda array: array.astype(array.dtype.newbyteorder()),
    "float64": lambda array: array.astype(np.float64),
    "nested lists": np.ndarray.tolist,
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def test_any_array_works_alone_or_with_the_others_alike(case):
    for form in FORMS.values():
        formed = {name: form(array) for name, array in case.arrays.items()}
        for changes in [formed, *({name: array} for name, array in formed.items())]:
            result = case.run(**changes)
            case.check(result)
            input = np.asarray({**case.arrays, **changes}[next(iter(formed))])
            assert result.dtype == input.dtype.newbyteorder("=")
        for name, array in formed.items():
            np.testing.assert_array_equal(array, case.arrays[name])


def test_each_array_may_be_half(case):
    """The golden inputs are exact in half."""
    for index, (name, array) in enumerate(case.arrays.items()):
        result = case.run(**{name: array.astype(np.float16)})
        assert result.dtype == (np.float32 if index else np.float16)
        case.check(result, 2e-5 if index else 1e-3)


def test_a_broadcast_array_equals_its_copy(case):
    for name, array in case.arrays.items():
        for axis in range(array.ndim):
            repeated = np.broadcast_to(array.take([0], axis), array.shape)
            expected = case.run(**{name: repeated.copy()})
            np.testing.assert_allclose(case.run(**{name: repeated}), expected, atol=1e-5)


def test_an_empty_batch(case):
    empty = {key: a[:0] for key, a in case.arrays.items() if key not in ("weight", "bias")}
    assert case.run(**empty).shape == (0, *case.expected.shape[1:])


@pytest.mark.parametrize("threads", [0, 3])
def test_threads_give_the_same_bits(case, threads):
    np.testing.assert_array_equal(case.run(threads=threads), case.run())


def test_calls_from_many_threads():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda case: case.check(case.run(threads=2)), [*CASES.values()] * 8))


def test_the_gil_is_released_while_a_kernel_runs():
    """The other thread can run only when this one lets go, and looks where that happened."""
    x, offset = np.ones((1, 64, 96, 96), np.float32), np.ones((1, 18, 94, 94), np.float32)
    weight, caller = np.ones((64, 64, 3, 3), np.float32), threading.get_ident()
    seen, done = threading.Event(), threading.Event()

    def watch():
        while not done.wait(0.0005):
            function = sys._current_frames()[caller].f_locals.get("function")
            if getattr(function, "__name__", None) == "dcnops_run":
                seen.set()

    interval, watcher = sys.getswitchinterval(), threading.Thread(target=watch)
    sys.setswitchinterval(1000)
    try:
        watcher.start()
        for _ in range(200):
            if not seen.is_set():
                ops.deform_conv2d(x, offset, weight)
    finally:
        done.set()
        sys.setswitchinterval(interval)
        watcher.join()
    assert seen.is_set()


def test_weights_are_packed_once_and_again_after_each_change(monkeypatch):
    case, packs, pack = CASES["conv plain"], [], packing._pack
    monkeypatch.setattr(packing, "_pack", lambda *values: packs.append(1) or pack(*values))
    weight, bias = case.arrays["weight"].copy(), case.arrays["bias"].copy()
    for _ in range(2):
        case.check(case.run(weight=weight[:], bias=bias.copy()))
    assert len(packs) == 1

    weight *= -1
    bias *= -1
    case.check(-case.run(weight=weight, bias=bias))
    bias += 1
    case.check(1 - case.run(weight=weight, bias=bias))
    assert len(packs) == 3

    key = id(weight)
    assert key in packing._cache
    del weight
    gc.collect()
    assert key not in packing._cache


@pytest.mark.parametrize(("precision", "bound"), [("bits16", 0.003), ("bits8", 0.02)])
def test_a_precision_reaches_the_library_and_keeps_its_bound(precision, bound, monkeypatch):
    asked, create = [], library().dcnops_create_deform_conv
    calls._prepare.cache_clear()
    calls._operator.cache_clear()
    monkeypatch.setattr(
        library(),
        "dcnops_create_deform_conv",
        lambda *a: asked.append(a[0].precision) or create(*a),
    )
    random = np.random.default_rng(0).standard_normal
    arrays = [
        random(shape, np.float32) for shape in ((1, 64, 12, 12), (1, 18, 10, 10), (64, 64, 3, 3))
    ]
    full, narrow = ops.deform_conv2d(*arrays), ops.deform_conv2d(*arrays, precision=precision)
    assert asked == [0, {"bits16": 1, "bits8": 2}[precision]]
    assert np.linalg.norm(narrow - full) <= bound * np.linalg.norm(full)


@pytest.mark.parametrize("shared", [(), (0,), (2,), (0, 2)], ids=str)
@pytest.mark.parametrize("width", [2, 4])
def test_attention_from_offsets(width, shared):
    case, random = CASES["attention uneven"], np.random.default_rng(0)
    references = random.uniform(0.2, 0.8, (2, 5, 3, width))
    for axis in shared:
        references = references.take([0], axis)
    points = case.options["points"]
    anchors = np.broadcast_to(references, (2, 5, 3, width)).repeat(points, 2)[:, :, None]
    offsets = case.arrays["sampling_locations"] - anchors[..., :2]
    if width == 2:
        offsets *= case.options["spatial_shapes"][:, ::-1].repeat(points, 0)
    else:
        offsets *= points.repeat(points)[:, None] / anchors[..., 2:] / 0.75
    arrays = {key: a for key, a in case.arrays.items() if key != "sampling_locations"}
    arrays |= {"sampling_offsets": offsets, "reference_points": references}
    case.check(ops.deformable_attention_from_offsets(**arrays, **case.options, box_scale=0.75))


def test_levels_may_lie_anywhere():
    case = CASES["attention even"]
    value = np.roll(case.arrays["value"], 6, 1)
    case.check(case.run(value=value, level_start_index=[6, 0]))


@pytest.mark.parametrize(
    ("border", "expected"),
    [
        ("zero", [0, 5, 10, 30, 15, 0]),
        ("clamp", [10, 10, 10, 30, 30, 30]),
        ("clamp_inside", [0, 0, 10, 30, 30, 0]),
    ],
)
def test_sampling_at_pixel_coordinates(border, expected):
    column, grid = [[[[10.0], [20], [30]]]], [[[[0, y] for y in (-1.5, -0.5, 0, 2, 2.5, 3)]]]
    assert ops.sample(column, grid, border=border, normalized=False).ravel().tolist() == expected


def test_swish_of_a_scalar_and_of_nothing():
    assert ops.swish(1.0) == pytest.approx(0.731059)
    assert ops.swish(np.ones((3, 0), np.float32)).shape == (3, 0)


def test_it_imports_numpy_alone():
    code = "import sys, dcnops.numpy; dcnops.numpy.swish([1.0]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "onnx", "onnx_ir", "onnxruntime", "click", "PIL"} & {*modules}
