"""Finds the ONNX Runtime plug-in, and registers it."""

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxruntime import SessionOptions


def library_path() -> str:
    """The plug-in's shared library: the file that DCNOPS_PLUGIN names, or else the package's."""
    if chosen := os.environ.get("DCNOPS_PLUGIN"):
        if not Path(chosen).is_file():
            raise FileNotFoundError(f"DCNOPS_PLUGIN names {chosen}, which is not a file")
        return str(Path(chosen).resolve())
    # An editable install keeps the library and the Python files in different folders.
    for folder in import_module("dcnops").__path__:
        for library in Path(folder).glob("*dcnops_onnxruntime.*"):
            return str(library)
    raise FileNotFoundError(
        "this copy of dcnops has no compiled plug-in: install it with pip, "
        "or set DCNOPS_PLUGIN to the library that CMake built"
    )


def register(options: "SessionOptions") -> "SessionOptions":
    """Lets sessions made with `options` run dcnops's nodes, and returns `options`.

    A second call on the same options changes nothing.
    """
    options.register_custom_ops_library(library_path())
    return options
