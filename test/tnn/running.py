"""Converts models with TNN's converter, and runs them in TNN."""

import os
import struct
import subprocess
from pathlib import Path

import dcnops.tnn
import numpy as np
from dcnops._graph.attribute_text import write_attributes
from onnx import numpy_helper

BUILD = Path(os.environ["DCNOPS_TNN_BUILD_DIR"])
DEVICES = {"CPU": 0x00, "X86": 0x10, "ARM": 0x20}
_MAGIC = 0xFABC0004


class TnnError(Exception):
    """TNN returned a status. A crash is another error."""


def to_tnn(model, folder, **options):
    dcnops.tnn.convert(model, folder / "model", tnn_build=BUILD, **options)
    return folder / "model"


def by_hand(model, feeds, folder):
    """One node, which no converter checks or respells. Returns its path and all its inputs."""
    (node,) = model.graph.node
    arrays = feeds | {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    inputs = " : ".join(
        f"{name} {a.ndim} {' '.join(map(str, a.shape))} {0 if a.dtype.kind == 'f' else 3}"
        for name, a in arrays.items()
    )
    blobs = f"{' '.join(node.input)} y"
    layer = f"dcnops.{node.op_type} the_layer {len(node.input)} 1 {blobs} {write_attributes(node)}"
    lines = [f"1 {len(arrays) + 1} 1 {_MAGIC}", inputs, blobs, "y", "1", layer]
    (folder / "model.tnnproto").write_text("".join(f'"{line} ,"\n' for line in lines))
    (folder / "model.tnnmodel").write_bytes(struct.pack("<2I", _MAGIC, 0))
    return folder / "model", arrays


def run_tnn(path, device, *feeds, threads=2, output="y"):
    """The output for each feed, all from one instance."""
    folders = [path.parent / str(i) for i in range(len(feeds))]
    for folder, feed in zip(folders, feeds, strict=True):
        folder.mkdir(exist_ok=True)
        for name, array in feed.items():
            values = array.astype(np.float32 if array.dtype.kind == "f" else np.int32)
            header = np.int32([array.ndim, *array.shape])
            (folder / name).write_bytes(header.tobytes() + values.tobytes())
    command = [os.environ["DCNOPS_TNN_RUN"], path, str(device), str(threads), *folders]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 1:
        raise TnnError(result.stderr)
    assert result.returncode == 0, result.stderr
    return [_read(folder / "outputs" / output) for folder in folders]


def _read(path):
    rank, *words = np.fromfile(path, np.int32)
    return np.int32(words[rank:]).view(np.float32).reshape(words[:rank])
