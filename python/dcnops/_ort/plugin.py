"""Finds the ONNX Runtime plug-in, and registers it."""

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from dcnops._ort import option_copies
from dcnops._schema import DOMAIN, SWISH

if TYPE_CHECKING:
    from onnxruntime import SessionOptions

# Entries of a session's configuration, which the plug-in reads as it is loaded.
_REGISTERED = "dcnops.registered"
_FOREIGN_DOMAINS = "dcnops.foreign_domains"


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


def register(options: "SessionOptions", *, foreign_domains: bool = True) -> "SessionOptions":
    """Lets sessions made with `options` run dcnops's nodes, and returns `options`.

    A second call on the same options changes nothing.

    Args:
        options: the options to change.
        foreign_domains: whether to run the nodes of mmcv and mmdeploy as well. Their own libraries
            claim the same domains, so pass False if one of those is on `options`.
    """
    path = library_path()
    if has_plugin(options):
        return options
    if entry(options, _REGISTERED) == "1":
        options.add_session_config_entry(_REGISTERED, "0")
    if (entry(options, _FOREIGN_DOMAINS) != "0") != foreign_domains:
        options.add_session_config_entry(_FOREIGN_DOMAINS, str(int(foreign_domains)))
    options.register_custom_ops_library(path)
    return options


def has_plugin(options: "SessionOptions | None") -> bool:
    """The plug-in's mark alone does not tell, as a copy has the mark without the operators."""
    is_marked = options is not None and entry(options, _REGISTERED) == "1"
    return is_marked and option_copies.has_operator(options, DOMAIN, SWISH)


def entry(options: "SessionOptions", key: str) -> str:
    """An entry of the options' configuration, or "" if they have none."""
    try:
        return options.get_session_config_entry(key)
    except RuntimeError:
        return ""
