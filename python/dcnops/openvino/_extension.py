"""Builds the extension for the installed OpenVINO, as it has that release's C++ ABI.

Only the thin layer of adapters/openvino is compiled. The kernels are the C library's.
"""

import ctypes
import functools
import hashlib
import os
import re
import shlex
import shutil
import stat
import subprocess
import sys
import threading
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import openvino as ov

from dcnops._errors import ModelError, summary
from dcnops._graph import saving
from dcnops._native.library import library_path

_OPENVINO = Path(ov.__file__).parent
_LIBRARIES = ("libopenvino.*", "libopenvino_onnx_frontend.*", "libtbb.*")
_BY_HAND = "build it with CMake, and set DCNOPS_OPENVINO_EXTENSION to that file"
_building = threading.Lock()


class Unavailable(Exception):
    """Why there is no extension, and the remedy."""


def extension_path() -> str:
    """The file that DCNOPS_OPENVINO_EXTENSION names, or else one from the cache."""
    if chosen := os.environ.get("DCNOPS_OPENVINO_EXTENSION"):
        if not Path(chosen).is_file():
            raise FileNotFoundError(f"DCNOPS_OPENVINO_EXTENSION names {chosen}: it is not a file")
        return str(Path(chosen).resolve())
    with _building:
        outcome = _first_attempt()
    if isinstance(outcome, Unavailable):
        raise outcome.with_traceback(None)
    return outcome


@functools.cache
def _first_attempt() -> str | Unavailable:
    try:
        file = _cached_or_built()
        ctypes.CDLL(file)  # for good: a compiled model outlives the Core that loaded it
    except Unavailable as reason:
        return reason
    except (OSError, ModelError) as error:
        return Unavailable(f"{summary(error)}; {_BY_HAND}")
    return file


def _cached_or_built() -> str:
    source = _source()
    arguments = _arguments(source)
    files = sorted(file for top in ("adapters", "include") for file in source.glob(f"{top}/**/*.*"))
    recipe = repr((ov.__version__, os.uname().machine, arguments)).encode()
    key = _digest(b"".join([recipe, *map(Path.read_bytes, files)]))
    cache = _private_cache()
    for file in cache.glob(f"openvino-{key}-*.so"):
        # Loading a library that is cut short would crash the process.
        if _is_private(file) and file.stem.endswith(_digest(file.read_bytes())):
            return str(file)
    content = _compile(arguments)
    file = cache / f"openvino-{key}-{_digest(content)}.so"
    saving.save_bytes(content, file)
    file.chmod(0o600)
    return str(file)


def _source() -> Path:
    """The wheel's copy, or else the checkout that this package lies in."""
    package = [Path(folder) for folder in import_module("dcnops").__path__]
    for folder in (*(each / "source" for each in package), package[0].parents[1]):
        if (folder / "adapters/openvino").is_dir():
            return folder
    raise Unavailable(f"this copy of dcnops lacks its source; {_BY_HAND}")


def _arguments(source: Path) -> list[str]:
    config = _OPENVINO / "cmake/OpenVINOConfig.cmake"
    libraries = [min(_OPENVINO.glob(f"libs/{name}"), default=None) for name in _LIBRARIES]
    if sys.platform == "win32" or None in libraries or not config.is_file():
        raise Unavailable(f"it builds itself only for pip's OpenVINO on Linux or macOS; {_BY_HAND}")
    abi = re.findall(r'set\(OpenVINO_GLIBCXX_USE_CXX11_ABI "(\d)"', config.read_text("utf-8"))
    headers = (source / "include", source / "adapters/c/include", _OPENVINO / "include")
    *others, main = sorted(source.glob("adapters/openvino/*.cpp"))
    kernels = Path(library_path())
    return [
        *("-std=c++20", "-O1", "-w", "-shared", "-fPIC", "-fvisibility=hidden", "-DNDEBUG"),
        *("-DIMPLEMENT_OPENVINO_EXTENSION_API", "-DOV_THREAD=OV_THREAD_TBB"),
        *(f"-D_GLIBCXX_USE_CXX11_ABI={value}" for value in abi),
        *(f"-I{folder}" for folder in headers),
        *(word for file in others for word in ("-include", str(file))),  # headers are read once
        *map(str, (main, kernels, *libraries)),
        *("-Xlinker", "-rpath", "-Xlinker", str(kernels.parent)),
        *("-Xlinker", "-rpath", "-Xlinker", str(_OPENVINO / "libs")),
    ]


def _compile(arguments: list[str]) -> bytes:
    named = shlex.split(os.environ.get("CXX", ""))
    compiler = named or [next(filter(shutil.which, ("c++", "g++", "clang++")), "c++")]
    remedy = "install a C++20 compiler, or name one in CXX"
    if not shutil.which(compiler[0]):
        raise Unavailable(f"there is no {compiler[0]}; {remedy}")
    with TemporaryDirectory() as folder:
        command = [*compiler, *arguments, "-o", output := f"{folder}/extension.so"]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode != 0:
            first = re.search(r"error.*", result.stderr)
            cause = first[0] if first else f"status {result.returncode}"
            raise Unavailable(f"{compiler[0]} failed ({cause}); {remedy}")
        return Path(output).read_bytes()


def _private_cache() -> Path:
    """Whoever can write there, or replace a folder above it, can run code in this process."""
    named = Path(os.environ.get("XDG_CACHE_HOME", ""))
    remedy = "set XDG_CACHE_HOME to a folder that only you can write"
    try:
        cache = ((named if named.is_absolute() else Path.home() / ".cache") / "dcnops").resolve()
        for folder in (cache.parent, cache):
            folder.mkdir(0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError) as error:  # the second, for a user without a home
        raise Unavailable(f"there is no cache ({error}); {remedy}") from None
    if not (_is_private(cache) and all(map(_keeps_its_entries, cache.parents))):
        raise Unavailable(f"others can write to {cache} or a folder above it; {remedy}")
    return cache


def _is_private(path: Path) -> bool:
    status = path.stat()
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _keeps_its_entries(folder: Path) -> bool:
    status, user = folder.stat(), os.geteuid()
    # Many systems give each user a group of their own, which may then write to their folders.
    writers = stat.S_IWOTH | (0 if status.st_gid == os.getegid() == user else stat.S_IWGRP)
    is_closed = bool(status.st_mode & stat.S_ISVTX) or not status.st_mode & writers
    return status.st_uid in (0, user) and is_closed


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
