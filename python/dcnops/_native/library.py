"""Finds the C library, and restates the parts of dcnops.h that Python uses."""

import ctypes
import functools
import os
from ctypes import POINTER, c_float, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from importlib import import_module
from pathlib import Path
from typing import Any

# The values of its enumerations.
FLOAT32, FLOAT16 = range(2)
NCHW, NHWC = range(2)
PIXEL, NORMALIZED, NORMALIZED_ALIGN_CORNERS = range(3)
WIDEST_ISA = 255
_OUT_OF_MEMORY, _THREAD_FAILURE = 8, 9


class Refused(ValueError):
    """The library takes no such call. The message names the argument, the rule and the sizes."""


def _struct(name: str, /, **fields: Any) -> Any:
    """Its constructor takes the fields, and fills in the size that comes before them."""

    def initialise(self: Any, *values: Any, **named: Any) -> None:
        ctypes.Structure.__init__(self, ctypes.sizeof(self), *values, **named)

    members = {"_fields_": [("size", c_size_t), *fields.items()], "__init__": initialise}
    return type(name, (ctypes.Structure,), members)


Pair, Four = c_int64 * 2, c_int64 * 4
_WINDOW = {"stride": Pair, "padding": Four, "dilation": Pair}
_ACTIVATION = {"activation": c_int32, "activation_alpha": c_void_p, "activation_beta": c_void_p}

Threads = _struct("dcnops_threads", tasks=c_int32, fork_join=c_void_p, user=c_void_p)
Options = _struct("dcnops_options", type=c_int32, layout=c_int32, border=c_int32, max_isa=c_int32)
ConvParams = _struct(
    "dcnops_conv_params",
    weights_shape=Four,
    **_WINDOW,
    groups=c_int64,
    offset_groups=c_int64,
    mask_is_logits=c_int32,
    precision=c_int32,
    **_ACTIVATION,
)
DcnV3Params = _struct(
    "dcnops_dcn_v3_params",
    kernel=Pair,
    **_WINDOW,
    groups=c_int64,
    offset_scale=c_float,
    remove_center=c_int32,
    softmax=c_int32,
    **_ACTIVATION,
)
AttentionParams = _struct(
    "dcnops_attention_params", heads=c_int64, softmax=c_int32, box_scale=POINTER(c_float)
)
SampleParams = _struct("dcnops_sample_params", coordinates=c_int32)
Tensor = _struct(
    "dcnops_tensor",
    data=c_void_p,
    bytes=c_size_t,
    type=c_int32,
    layout=c_int32,
    channel_block=c_int32,
    shape=Four,
    strides=Four,
)
Call = _struct(
    "dcnops_call",
    **dict.fromkeys(("input", "offset", "mask", "references", "output"), POINTER(Tensor)),
    levels=POINTER(Four),
    level_count=c_size_t,
    packed=c_void_p,
    packed_bytes=c_size_t,
    workspace=c_void_p,
    workspace_bytes=c_size_t,
    threads=POINTER(Threads),
)
_Error = ctypes.c_char * 240

_BYTES = (c_void_p, c_size_t)
_CREATE = (POINTER(Options), POINTER(c_void_p))
# These return a status, and take a dcnops_error after the arguments that are listed.
_FALLIBLE: dict[str, tuple[Any, ...]] = {
    "create_pool": (c_int32, POINTER(c_void_p)),
    "create_deform_conv": (POINTER(ConvParams), *_CREATE),
    "create_deform_module": (POINTER(ConvParams), *_CREATE),
    "create_dcn_v3": (POINTER(DcnV3Params), *_CREATE),
    "create_dcn_v4": (POINTER(DcnV3Params), *_CREATE),
    "create_deform_attention": (POINTER(AttentionParams), *_CREATE),
    "create_sample": (POINTER(SampleParams), *_CREATE),
    "pack": (c_void_p, c_int32, *_BYTES, *_BYTES, *_BYTES),
    "pack_module": (c_void_p, c_int32, *_BYTES * 5),
    "plan": (c_void_p, Four, Pair, c_int32, Four, POINTER(c_size_t)),
    "run": (c_void_p, POINTER(Call)),
    "swish": (c_int32, c_void_p, *_BYTES, c_float, POINTER(Threads)),
}
# The result, and then the arguments.
_INFALLIBLE: dict[str, tuple[Any, ...]] = {
    "destroy": (None, c_void_p),
    "packed_bytes": (c_size_t, c_void_p),
    "fingerprint": (c_uint64, *_BYTES),
    "pool_size": (c_int32, c_void_p),
}


def library_path() -> str:
    """The file that DCNOPS_LIBRARY names, or else the package's."""
    if chosen := os.environ.get("DCNOPS_LIBRARY"):
        if not Path(chosen).is_file():
            raise FileNotFoundError(f"DCNOPS_LIBRARY names {chosen}, which is not a file")
        return str(Path(chosen).resolve())
    # An editable install keeps the library and the Python files in different folders.
    for folder in import_module("dcnops").__path__:
        for file in Path(folder).glob("*dcnops_c.*"):
            return str(file)
    raise FileNotFoundError(
        "this copy of dcnops has no compiled library: install it with pip, "
        "or set DCNOPS_LIBRARY to the dcnops_c library that CMake built"
    )


@functools.cache
def library() -> ctypes.CDLL:
    """ctypes releases the GIL around each of its calls."""
    loaded = ctypes.CDLL(library_path())
    fallible = {name: (c_int32, *arguments, _Error) for name, arguments in _FALLIBLE.items()}
    for name, (result, *arguments) in (fallible | _INFALLIBLE).items():
        function = getattr(loaded, f"dcnops_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


def checked(function: Any, *arguments: Any) -> None:
    """Calls a function that can fail, and raises its error."""
    error = _Error()
    if status := function(*arguments, error):
        kind = {_OUT_OF_MEMORY: MemoryError, _THREAD_FAILURE: RuntimeError}.get(status, Refused)
        raise kind(error.value.decode())
