"""What a SessionOptions says of a model's weights, and of saving it."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime import SessionOptions

from dcnops._errors import ModelError
from dcnops._graph.supplied_weights import Weights
from dcnops._ort import option_copies
from dcnops._ort.plugin import entry

_FOLDER = "session.model_external_initializers_file_folder_path"


def saved_model(options: SessionOptions | None) -> tuple[Path, bool] | None:
    """Where the session is to save its optimized model, and whether as ONNX."""
    if options is None or not options.optimized_model_filepath:
        return None
    path, form = Path(options.optimized_model_filepath), entry(options, "session.save_model_format")
    return path, form != "ORT" and bool(form or path.suffix.lower() != ".ort")


def weights(options: SessionOptions | None, source: bytes | str) -> Weights:
    """The weights that `options` supplies in place of the model's, and where the others are."""
    if options is None:
        return Weights()
    # ONNX Runtime refuses a name that it already has, which is the only way to ask.
    trial: Any = option_copies.copy(options)
    value, content = onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(1, np.float32)), b"\0"

    @functools.cache
    def shares(name: str) -> bool:
        return _refused(trial.add_initializer, name, value)

    @functools.cache
    def has_tensor(name: str) -> bool:
        return _refused(trial.add_external_initializers, [name], [value])

    @functools.cache
    def has_file(name: str) -> bool:
        add = getattr(trial, "add_external_initializers_from_files_in_memory", None)
        return add is not None and _refused(add, [name], [content], [1])

    return Weights(_folder(options, source), shares, has_tensor, has_file)


def _folder(options: SessionOptions, source: bytes | str) -> Callable[[str], Path | None]:
    named = entry(options, _FOLDER)

    def folder_of(location: str) -> Path | None:
        if not named:
            return None
        if isinstance(source, bytes):
            return Path(named)
        there, beside = Path(named, location), Path(source).parent / location
        if there.exists() and beside.exists() and not there.samefile(beside):
            raise ModelError(
                f"'{location}' is both beside the model and in {named}, "
                "and versions of ONNX Runtime differ in which they read"
            )
        return Path(named) if there.exists() else None

    return folder_of


def _refused(add: Callable[..., None], *arguments: Any) -> bool:
    try:
        add(*arguments)
    except RuntimeError:
        return True
    return False
