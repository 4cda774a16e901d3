"""The whole models, built as their users build them: on torchvision and grid_sample, not dcnops."""

import torch
import torchvision
from forks import DCNv3Layer
from torch import nn
from yolo_dcn import ForkDCNv2, Yolo


def yolo_dcn_v2():
    return Yolo(ForkDCNv2)


def yolo_dcn_v3():
    return Yolo(_YoloDCNv3)


class _YoloDCNv3(nn.Module):
    """DCNv3 keeps the channel count, so forks put a pointwise convolution before it."""

    def __init__(self, conv):
        super().__init__()
        inputs, outputs = conv.in_channels, conv.out_channels
        self.stem = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)
        self.dcn = DCNv3Layer(outputs, group=1)

    def forward(self, x):
        return self.dcn(self.stem(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class ResNet50(nn.Module):
    """The detection backbone, with DCNv2 as each 3x3 convolution of c3, c4 and c5."""

    def __init__(self):
        super().__init__()
        net = torchvision.models.resnet50()
        self.stem = nn.Sequential(net.conv1, net.bn1, net.relu, net.maxpool, net.layer1)
        self.c3, self.c4, self.c5 = net.layer2, net.layer3, net.layer4
        for block in [*self.c3, *self.c4, *self.c5]:
            block.conv2 = ForkDCNv2(block.conv2)

    def forward(self, image):
        c3 = self.c3(self.stem(image))
        c4 = self.c4(c3)
        return c3, c4, self.c5(c4)


class DeformableDetr(nn.Module):
    def __init__(self):
        super().__init__()
        from transformers import (
            DeformableDetrConfig,
            DeformableDetrForObjectDetection,
            ResNetConfig,
        )

        config = DeformableDetrConfig(backbone_config=ResNetConfig(out_indices=[2, 3, 4]))
        self.net = DeformableDetrForObjectDetection(config)

    def forward(self, image):
        outputs = self.net(image)
        return outputs.pred_boxes, outputs.logits


class RtDetr(nn.Module):
    """RT-DETR-R18. Each query's row holds its box and then its class scores."""

    def __init__(self):
        super().__init__()
        from transformers import RTDetrConfig, RTDetrForObjectDetection, RTDetrResNetConfig

        widths = [64, 128, 256, 512]
        backbone = RTDetrResNetConfig(
            depths=[2] * 4, hidden_sizes=widths, layer_type="basic", out_indices=[2, 3, 4]
        )
        config = RTDetrConfig(
            backbone_config=backbone,
            freeze_backbone_batch_norms=False,
            encoder_in_channels=widths[1:],
            hidden_expansion=0.5,
            decoder_layers=3,
            num_labels=80,
            initializer_range=0.05,
        )
        self.net = RTDetrForObjectDetection(config)
        for head in [self.net.model.enc_bbox_head, *self.net.model.decoder.bbox_embed]:
            nn.init.normal_(head.layers[-1].weight, std=0.02)  # At zero, no box would ever move.
        for head in self.net.model.decoder.class_embed:
            nn.init.zeros_(head.bias)

    def forward(self, image):
        outputs = self.net(image)
        return (torch.cat([outputs.pred_boxes, outputs.logits.sigmoid()], 2),)


class BiRefNetBlock(nn.Module):
    """A decoder block in BiRefNet's style: deformable branches of four sizes and a global one."""

    def __init__(self, channels=64, wide=256):
        super().__init__()
        self.enter = _with_norm(nn.Conv2d(channels, channels, 3, padding=1), channels)
        self.branches = nn.ModuleList(
            _with_norm(_BiRefNetConv(channels, wide, size), wide) for size in (1, 1, 3, 7)
        )
        self.context = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(channels, wide, 1))
        self.merge = _with_norm(nn.Conv2d(5 * wide, channels, 1, bias=False), channels)
        self.leave = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x):
        x = self.enter(x)
        parts = [branch(x) for branch in self.branches]
        parts.append(self.context(x).relu().expand_as(parts[0]))
        return (self.leave(self.merge(torch.cat(parts, 1))),)


class _BiRefNetConv(nn.Module):
    def __init__(self, inputs, outputs, size):
        super().__init__()
        window = {"kernel_size": size, "padding": size // 2}
        self.offset = nn.Conv2d(inputs, 2 * size**2, **window)
        self.mask = nn.Conv2d(inputs, size**2, **window)
        self.conv = torchvision.ops.DeformConv2d(inputs, outputs, **window, bias=False)

    def forward(self, x):
        return self.conv(x, self.offset(x), 2 * self.mask(x).sigmoid())


def _with_norm(layer, channels):
    return nn.Sequential(layer, nn.BatchNorm2d(channels), nn.ReLU())
