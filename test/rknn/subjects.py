"""Small models, with the offsets of a trained one."""

import forks
import numpy as np
import torch
from catalogue import MODELS
from torch import nn
from yolo_dcn import ForkDCNv2, Yolo, imitate_training


class Attention(forks.RfDetrAttention):
    """Each pixel of two levels attends around itself, as in Deformable DETR's encoder."""

    LEVELS = ((20, 24), (10, 12))

    def forward(self, image):
        levels = image, nn.functional.avg_pool2d(image, 2)
        tokens = torch.cat([level.flatten(2) for level in levels], 2).transpose(1, 2)
        centres = [
            torch.cartesian_prod(*((torch.arange(size) + 0.5) / size for size in level)).flip(1)
            for level in self.LEVELS
        ]
        anchors = torch.cat(centres)[None, :, None].repeat(1, 1, 2, 1)
        return super().forward(tokens, anchors, tokens, torch.tensor(self.LEVELS), None)


class DCNv3(forks.DCNv3Layer):
    def forward(self, image):
        return super().forward(image.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


SUBJECTS = {
    "DCNv2": (lambda: ForkDCNv2(nn.Conv2d(16, 16, 3, padding=1)), (1, 16, 80, 72)),
    "DCNv3": (lambda: DCNv3(16, group=2), (1, 16, 40, 36)),
    "attention": (Attention, (1, 16, 20, 24)),
    "YOLO11n-DCN": (lambda: Yolo(ForkDCNv2), (1, 3, 192, 256)),
}


@torch.no_grad()
def export(name, path):
    """Writes the model at opset 19, and returns its input and PyTorch's outputs."""
    torch.manual_seed(0)
    build, shape = SUBJECTS[name]
    model, image = build(), torch.randn(shape)
    imitate_training(model, image)
    outputs = model(image)
    with MODELS["yolo11n_dcnv2"].exporter():
        torch.onnx.export(model, (image,), path, opset_version=19, dynamo=False)
    outputs = outputs if isinstance(outputs, tuple) else [outputs]
    return image.numpy(), list(map(np.asarray, outputs))
