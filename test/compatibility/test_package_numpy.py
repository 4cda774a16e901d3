"""dcnops.numpy of its first release, as a script of that time uses it.

Never edit this file. A new feature gets a new file beside it.
"""

import dcnops.numpy as ops
import numpy as np


def test_functions():
    """Each reads the row [4, 8] half a pixel to the right."""
    row, ones = np.float32([4, 8]), np.ones(2, np.float32)
    planar, pixels, weight = row.reshape(1, 1, 1, 2), row.reshape(1, 1, 2, 1), np.ones((1, 1, 1, 1))
    offset = np.reshape([0, 0, 0.5, 0.5], (1, 2, 1, 2))
    packed = np.reshape([1.0, 0, 1] * 2, (1, 1, 2, 3))
    where = np.reshape([0.5, 0.5, 1, 0.5], (1, 2, 1, 1, 2))
    window = {"stride": 1, "padding": 0, "dilation": (1, 1), "threads": 1}
    options = window | {"kernel_size": 1, "groups": 1, "offset_scale": 0.5, "remove_center": False}
    mask, levels = ones.reshape(planar.shape), (row.reshape(1, 2, 1, 1), [(1, 2)], None)
    shares, heads = ones.reshape(1, 2, 1, 1), {"points": [1], "softmax": False, "threads": 1}
    boxes, grid = np.tile([0.0, 0, 2, 2], (1, 2, 1, 1)), 2 * where.reshape(1, 1, 2, 2) - 1
    for result in (
        ops.deform_conv2d(planar, offset, weight, bias=None, mask=mask, precision="full", **window),
        ops.dcn_v3(pixels, packed[..., :2], packed[..., 2:], softmax=True, **options),
        ops.dcn_v4(pixels, packed, softmax=False, **options),
        ops.deformable_attention(*levels, where, shares, **heads),
        ops.deformable_attention_from_offsets(
            *levels, where, shares, boxes, box_scale=0.5, **heads
        ),
        ops.sample(planar, grid, border="zero", align_corners=False, normalized=True, threads=1),
    ):
        np.testing.assert_allclose(result.ravel(), [6, 4])
    assert ops.swish(row, alpha=0, threads=1).tolist() == [2, 4]
