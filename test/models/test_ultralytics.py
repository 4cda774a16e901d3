"""A library that makes its own sessions runs a converted file, and our kernels on request."""

import json
from pathlib import Path

import dcnops.torch
import numpy as np
import onnx
import onnxruntime
import torch
from torch import nn
from yolo_dcn import ForkDCNv2, imitate_training

NETWORK = """
nc: 2
backbone: [[-1, 1, Conv, [16, 3, 2]], [-1, 1, Conv, [16, 3, 2]]]
head: [[-1, 1, Conv, [16, 3, 2]], [[2], 1, Detect, [nc]]]
"""


def test_predict(tmp_path, monkeypatch):
    for name, value in {"OFFLINE": "1", "AUTOINSTALL": "0", "CONFIG_DIR": str(tmp_path)}.items():
        monkeypatch.setenv(f"YOLO_{name}", value)
    from ultralytics import YOLO

    def predict(model):
        results = model.predict(image, imgsz=64, conf=0.01, max_det=3, device="cpu", verbose=False)
        return results[0].boxes.data.numpy()

    torch.manual_seed(0)
    image = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    (tmp_path / "net.yaml").write_text(NETWORK)
    yolo = YOLO(tmp_path / "net.yaml", task="detect")
    for block, size in zip(yolo.model.model[1:3], (1, 3), strict=True):
        layer = ForkDCNv2(nn.Conv2d(16, 16, size, padding=size // 2))
        block.act = nn.Sequential(nn.SiLU(), layer)
    imitate_training(yolo.model, torch.rand(1, 3, 64, 64))
    nn.init.zeros_(yolo.model.model[-1].cv3[0][-1].bias)
    expected = predict(yolo)
    assert len(expected) == 3

    dcnops.torch.swap(yolo.model)
    yolo.model.pt_path = str(tmp_path / "net.pt")  # the export lands beside it
    exported = yolo.export(format="onnx", imgsz=64, simplify=False, device="cpu")
    onnx.save(dcnops.convert(exported), converted := tmp_path / "fast.onnx")

    sessions, start = [], onnxruntime.InferenceSession.__init__

    def start_profiling(session, model, sess_options=None, *arguments, **named):
        options = sess_options or onnxruntime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
        sessions.append(session)
        start(session, model, options, *arguments, **named)

    def our_kernels_run(file):
        np.testing.assert_allclose(predict(YOLO(file, task="detect")), expected, atol=1e-3)
        events = json.loads(Path(sessions[-1].end_profiling()).read_text())
        return any(event.get("args", {}).get("op_name") == "DCNv2Module" for event in events)

    monkeypatch.setattr(onnxruntime.InferenceSession, "__init__", start_profiling)
    assert not our_kernels_run(converted)
    with dcnops.accelerate():
        assert our_kernels_run(converted) and our_kernels_run(exported)
