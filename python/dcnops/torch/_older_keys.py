"""Loads checkpoints that name a layer's offset convolution as early mmcv or CenterNet did."""

from functools import cache, partial
from typing import Any

from torch import nn
from torch.nn.modules.module import register_module_module_registration_hook


def rename_older_keys(state: dict[str, Any], prefix: str) -> None:
    """`conv2_offset` and `conv2.conv_offset_mask` become `conv2.conv_offset`."""
    for older in (f"{prefix[:-1]}_offset", f"{prefix}conv_offset_mask"):
        for part in ("weight", "bias"):
            if f"{older}.{part}" in state and f"{prefix}conv_offset.{part}" not in state:
                state[f"{prefix}conv_offset.{part}"] = state.pop(f"{older}.{part}")


@cache  # One hook serves the process.
def rename_in_parents_of(layer_class: type) -> None:
    """load_state_dict shows a layer only the keys below its name, which `conv2_offset` is not."""

    def on_registration(parent: nn.Module, name: str, child: nn.Module | None) -> None:
        if isinstance(child, layer_class):
            parent.register_load_state_dict_pre_hook(partial(_rename_for_child, name))

    register_module_module_registration_hook(on_registration)


def _rename_for_child(name: str, parent: nn.Module, state: Any, prefix: str, *_: Any) -> None:
    # The layer may have been replaced since.
    if hasattr(getattr(parent, name, None), "conv_offset") and not hasattr(
        parent, f"{name}_offset"
    ):
        rename_older_keys(state, f"{prefix}{name}.")
