"""Makes an existing model use dcnops's operators.

Every fork changes the layer around an operator: its norm, its layout, its mask. So the layer's own
`forward` keeps running, and only the operator's name is pointed at dcnops, for as long as it runs.
"""

from typing import TypeVar

import torchvision
from torch import nn

from dcnops._errors import warn

from ._checks import check_precision
from ._layers import swap_layer
from ._modules import DeformConv2d
from ._pickles import upgrade
from ._survey import Survey
from ._ultralytics import protect_from_fusion

Model = TypeVar("Model", bound=nn.Module)


def swap(model: Model, *, precision: str | None = None) -> Model:
    """Makes the model's deformable layers run on dcnops, in place, and returns the model.

    Classes, parameters and checkpoint keys stay as they are, and so do other models. It warns
    about each layer that looks deformable and is left alone, and if it finds no layer at all.
    `precision` sets that of each deformable convolution. Without it, each keeps its own.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"swap takes a torch.nn.Module, not {type(model).__name__}")
    if precision is not None:
        check_precision(precision)

    for module in model.modules():
        upgrade(module)
    survey = Survey(model)
    for module in survey.known:
        swap_layer(module, precision)
    for module in model.modules():
        # The ncnn export runs torchvision's layer as ours.
        is_ours = isinstance(module, DeformConv2d) or type(module) is torchvision.ops.DeformConv2d
        if is_ours and precision is not None:
            module.precision = precision
    protect_from_fusion(model, survey.known | survey.ours)

    if survey.left:
        warn(f"swap left what it does not know: {'; '.join(sorted(survey.left))}")
    elif not survey.known and not survey.ours:
        warn(f"swap found no deformable layer in {type(model).__name__}")
    return model
