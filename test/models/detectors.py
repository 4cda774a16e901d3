"""Small instances of the models in transformers that hold deformable attention."""

from collections.abc import Callable
from dataclasses import dataclass
from unittest import mock

import torch
import transformers
from torch import nn
from yolo_dcn import imitate_training

_DECODER = {"d_model": 32, "decoder_ffn_dim": 16, "decoder_layers": 2, "num_queries": 20}
_ENCODER = {"encoder_ffn_dim": 16, "encoder_attention_heads": 2, "decoder_attention_heads": 4}
_WIDTHS = [8, 16, 24, 32]


def _resnet(config=transformers.ResNetConfig):
    sizes = {"embedding_size": 8, "hidden_sizes": _WIDTHS, "depths": [1] * 4}
    return config(**sizes, layer_type="basic", out_indices=[2, 3, 4])


def _swin(*levels):
    sizes = {"embed_dim": 8, "depths": [1] * 4, "num_heads": [1] * 4}
    return transformers.SwinConfig(**sizes, window_size=2, out_indices=list(levels))


def _deformable_detr(**options):
    config = transformers.DeformableDetrConfig(
        backbone_config=_resnet(), encoder_layers=1, **_DECODER, **_ENCODER, **options
    )
    return transformers.DeformableDetrForObjectDetection(config)


def _real_time(family, **options):
    config = getattr(transformers, f"{family}Config")(
        backbone_config=_resnet(transformers.RTDetrResNetConfig),
        encoder_in_channels=_WIDTHS[1:],
        encoder_hidden_dim=32,
        decoder_in_channels=[32] * 3,
        initializer_range=0.1,
        **_DECODER | _ENCODER | options,
    )
    return getattr(transformers, f"{family}ForObjectDetection")(config)


def _mask2former():
    sizes = dict.fromkeys(("feature_size", "mask_feature_size", "hidden_dim"), 32)
    config = transformers.Mask2FormerConfig(
        backbone_config=_swin(1, 2, 3, 4),
        encoder_feedforward_dim=16,
        encoder_layers=2,
        num_attention_heads=2,
        **sizes,
    )
    return transformers.Mask2FormerModel(config).pixel_level_module


def _grounding_dino():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "vocab_size": 1100}
    text = transformers.BertConfig(num_hidden_layers=1, num_attention_heads=1, **sizes)
    config = transformers.GroundingDinoConfig(
        backbone_config=_swin(2, 3, 4), text_config=text, encoder_layers=1, **_DECODER, **_ENCODER
    )
    return transformers.GroundingDinoForObjectDetection(config)


def _boxes(net, image):
    return net(image).pred_boxes


def _boxes_of_a_prompt(net, image):
    """No exporter takes the function that makes the prompt's masks, so they are given."""
    prompt = torch.tensor([[101, 7, 1012, 8, 1012, 102]]).expand(image.shape[0], -1)
    masks = torch.ones(1, 6, 6, dtype=torch.bool).expand(image.shape[0], -1, -1)
    name = f"{type(net).__module__}.generate_masks_with_special_tokens_and_transfer_map"
    with mock.patch(name, lambda *_, **__: (masks, torch.zeros_like(prompt))):
        return net(image, input_ids=prompt).pred_boxes


@dataclass(frozen=True)
class Detector:
    build: Callable[[], nn.Module]
    sites: int
    call: Callable = _boxes

    def export(self, path, *, dynamic):
        """Writes the model to `path`, and returns an image and PyTorch's output for it."""
        torch.manual_seed(0)
        model, image = _Called(self.build(), self.call), torch.rand(1 + dynamic, 3, 128, 192)
        axes = {"image": {0: "batch", 2: "height", 3: "width"}} if dynamic else None
        with torch.no_grad():
            imitate_training(model, image)
            for name, weight in model.named_parameters():
                if "value_proj" in name or "bbox_embed" in name:
                    weight.normal_(0, 0.1)
            names = {"input_names": ["image"], "output_names": ["y"]}
            torch.onnx.export(
                model, (image,), path, dynamo=False, opset_version=17, dynamic_axes=axes, **names
            )
            return image.numpy(), model(image).numpy()


class _Called(nn.Module):
    def __init__(self, net, call):
        super().__init__()
        self.net, self.call = net, call

    def forward(self, image):
        return self.call(self.net, image)


DETECTORS = {
    "deformable_detr": Detector(_deformable_detr, 3),
    "two_stage_detr": Detector(
        lambda: _deformable_detr(two_stage=True, with_box_refine=True, two_stage_num_proposals=20),
        3,
    ),
    "rt_detr": Detector(lambda: _real_time("RTDetr"), 2),
    "rt_detr_v2": Detector(lambda: _real_time("RTDetrV2"), 2),
    "d_fine": Detector(lambda: _real_time("DFine", decoder_n_points=[3, 6, 3]), 2),
    "mask2former": Detector(_mask2former, 2, lambda net, x: net(x).decoder_hidden_states[-1]),
    "grounding_dino": Detector(_grounding_dino, 3, _boxes_of_a_prompt),
}
