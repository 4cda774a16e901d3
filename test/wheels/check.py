"""Runs models with the installed wheel: through its plug-in, and through its C library."""

import platform
import sys
from importlib.util import find_spec
from pathlib import Path

import dcnops
import dcnops.numpy
import numpy as np

TESTS = Path(__file__).parents[1]
INTERNIMAGE = TESTS / "golden/internimage_trtdcnv3.onnx"


def check(title, actual, expected, tolerance=2e-5):
    error = np.abs(actual - expected).max() / np.ptp(expected)
    print(f"{title}: error {error:.1e}")
    assert actual.shape == expected.shape and error < tolerance


def main():
    print(f"Python {platform.python_version()} on {platform.machine()}", *platform.libc_ver())
    assert Path(dcnops.library_path()).is_relative_to(Path(sys.prefix).resolve())
    arrays = np.load(TESTS / "golden/internimage_io.npz")
    image, logits = {"image": arrays["image"]}, arrays["logits"]
    check("InternImage", dcnops.InferenceSession(INTERNIMAGE).run(None, image)[0], logits)

    for name in ("attention", "dcnv2_packed", "dcnv2_float16", "dcnv4_nchw"):
        path = TESTS / f"python/tool/converted/{name}.onnx"
        feeds = dict(np.load(path.with_suffix(".npz")))
        expected = feeds.pop("y")
        actual = dcnops.InferenceSession(path).run(None, feeds)[0]
        check(name, actual, expected, 2e-3 if actual.dtype == np.float16 else 2e-5)

    # Sampling half a pixel to the right averages neighbours.
    x = np.random.default_rng(0).random((1, 8, 5, 6), np.float32)
    offset = np.zeros((1, 2, 5, 6), np.float32) + np.float32([0, 0.5]).reshape(2, 1, 1)
    y = dcnops.numpy.deform_conv2d(x, offset, np.eye(8, dtype=np.float32).reshape(8, 8, 1, 1))
    check("dcnops.numpy", y[..., :-1], (x[..., :-1] + x[..., 1:]) / 2)

    if find_spec("openvino"):
        from dcnops.openvino import compile_model

        check("InternImage in OpenVINO", compile_model(INTERNIMAGE)(image)[0], logits)
    else:
        print("OpenVINO: skipped, as it is not installed")


if __name__ == "__main__":
    main()
