"""Exports a YOLO11n with DCNv2 in its neck and head, and saves PyTorch's outputs beside it.

The model stands for your own: its layers call torchvision, as most YOLO forks' do. Its weights are
seeded noise, so nothing is downloaded. It needs the ultralytics package.
"""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

import dcnops.torch
import numpy as np
import torch
import torchvision
from torch import Tensor, nn

NECK_AND_HEAD = slice(11, None)


class ForkDCNv2(nn.Module):
    """Takes the place of a convolution."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        window = (conv.kernel_size, conv.stride, conv.padding)
        self.offset_mask = nn.Conv2d(conv.in_channels, 3 * conv.weight[0, 0].numel(), *window)
        self.conv = torchvision.ops.DeformConv2d(
            conv.in_channels, conv.out_channels, *window, bias=conv.bias is not None
        )

    def forward(self, x: Tensor) -> Tensor:
        first, second, logits = self.offset_mask(x).chunk(3, 1)
        return self.conv(x, torch.cat([first, second], 1), logits.sigmoid())


class Yolo(nn.Module):
    """YOLO11n with `layer` in each bottleneck of the neck and each box branch of the head."""

    def __init__(self, layer: Callable[[nn.Conv2d], nn.Module]) -> None:
        super().__init__()
        os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0")  # Read on import.
        from ultralytics.nn.modules import Bottleneck
        from ultralytics.nn.tasks import DetectionModel

        self.net = DetectionModel("yolo11n.yaml", verbose=False)
        head = self.net.model[-1]
        head.export = True
        for branch in head.cv3:
            nn.init.zeros_(branch[-1].bias)  # Untrained, every score would be nearly 0.
        blocks = [m.cv2 for m in self.net.model[NECK_AND_HEAD].modules() if type(m) is Bottleneck]
        for block in blocks + [branch[1] for branch in head.cv2]:
            block.conv = layer(block.conv)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        # Apart, so that an error in a score is not measured against a box's 640 pixels.
        detections = self.net(image)
        return detections[:, :4], detections[:, 4:]


@torch.no_grad()
def imitate_training(model: nn.Module, image: Tensor) -> None:
    """Gives the model offsets of a pixel or two, and batch norms that fit their inputs.

    Fresh offsets are zero and fresh activations fade with depth. Both would hide a wrong result.
    """
    model.eval()
    for name, layer in model.named_modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.weight.uniform_(0.2, 0.6)
            layer.bias.normal_(0.3, 0.2)
            layer.momentum = 1.0
            layer.train()
        elif isinstance(layer, nn.Conv2d | nn.Linear) and name.endswith(
            ("offset", "offsets", "mask", "attention_weights")
        ):
            layer.weight.normal_(0, 0.5 / layer.weight[0].numel() ** 0.5)
            layer.bias.normal_(0, 1.5)
    model(image)
    model.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the .onnx file to write")
    parser.add_argument("--no-swap", action="store_true", help="export without dcnops, and fail")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    model, image = Yolo(ForkDCNv2), torch.rand(1, 3, 640, 640)
    imitate_training(model, image)
    with torch.no_grad():
        boxes, scores = model(image)

    if not arguments.no_swap:
        dcnops.torch.swap(model)
    torch.onnx.export(
        model,
        (image,),
        arguments.output,
        input_names=["image"],
        output_names=["boxes", "scores"],
        dynamo=False,
    )
    np.savez(arguments.output.with_suffix(".npz"), image=image, boxes=boxes, scores=scores)


if __name__ == "__main__":
    main()
