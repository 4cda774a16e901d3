"""DyHead gives a layer the offsets and mask of the next larger level.

mmcv's kernel does not compare their size with its output's. It reads the start of each image's
buffer with the output's strides, which is no crop, and the trained weights depend on that.
"""

from dcnops._convert.dialects.reading import Reading
from dcnops._graph.editor import Patch
from dcnops._schema import Window


def cut_to_size(patch: Patch, reading: Reading, window: Window) -> None:
    """Offsets of any other wrong size are left for the reader to refuse."""
    roles, shapes = reading.roles, patch.editor.shapes
    weight = shapes.shape(roles["weight"]) or ()
    plain = list(window.strides) == [1, 1] and not window.auto_pad
    if not (plain and "mask" in roles and len(weight) == 4 and all(weight)):
        return
    window = Window(weight[2:], window.strides, window.dilations, window.pads)
    growth = [sum(window.pads[axis::2]) - window.reach(axis) + 1 for axis in (0, 1)]
    for trace in shapes.traces:
        x, offset, mask = (trace.shape(roles[role]) or () for role in ("x", "offset", "mask"))
        if {len(x), len(offset), len(mask)} != {4} or offset[2:] != mask[2:]:
            return
        size = tuple(x[2 + axis] + growth[axis] for axis in (0, 1))
        if offset[2:] == size or any(offset[2 + axis] < 2 * size[axis] - 1 for axis in (0, 1)):
            return

    plane = patch.op("Add", patch.sizes(roles["x"], 2, 3), growth)
    for role, depth in (("offset", offset[1]), ("mask", mask[1])):
        count = patch.op("Mul", patch.op("ReduceProd", plane), depth)
        start = patch.op("Slice", patch.op("Flatten", roles[role]), [0], count, [1])
        roles[role] = patch.reshape(start, [0, depth], plane)
    reading.assumptions.append(
        "DyHead's offsets from a larger level, of which DCNv2 reads the start, as in mmcv"
    )
