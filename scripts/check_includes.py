"""Holds the headers to the layers of docs/architecture.md."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# What each layer may include beside itself. "public" is include/dcnops/*.hpp, and "adapter" the
# engines' own code.
BASE = {"core", "base"}
KERNEL = {*BASE, "contract", "simd"}
ALLOWED = {
    "core": set(),
    "reference": {"core"},
    "base": {"core"},
    "contract": BASE,
    "simd": BASE,
    "move": KERNEL,
    "sample": {*KERNEL, "move"},
    "product": KERNEL,
    "reduce": {*KERNEL, "move", "sample", "product"},
    "dispatch": {*KERNEL, "move", "product", "reduce"},
    "driver": {*BASE, "contract", "dispatch"},
    "public": {*BASE, "driver", "dispatch"},
    "node": {*BASE, "public", "reference"},
    "adapter": {*BASE, "public", "node"},
}
EXCEPTIONS = {("product", "dcnops/detail/kernel/move/queue.hpp")}
INCLUDE = re.compile(r'^#include ["<]((?:dcnops|xsimd)/.*)[">]', re.MULTILINE)


def layer_of(name: str) -> str:
    """`name` is as an #include writes it."""
    if name.startswith("xsimd/"):
        return "xsimd"
    if not Path("include", name).exists():
        return "adapter"
    folder = PurePosixPath(name).parent.name
    return "public" if folder == "dcnops" else folder


def violations(path: str) -> Iterator[str]:
    layer = layer_of(path.removeprefix("include/"))
    allowed = {layer, *ALLOWED[layer], *(["xsimd"] if layer == "simd" else [])}
    for name in INCLUDE.findall(Path(path).read_text()):
        if layer_of(name) not in allowed and (layer, name) not in EXCEPTIONS:
            yield f"{path}: the layer {layer} may not include {name}"


def main() -> None:
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    sources = ["include/*.hpp", "adapters/*.[ch]pp"]
    paths = subprocess.check_output([*listing, *sources], text=True).splitlines()
    sys.exit("\n".join(line for path in paths for line in violations(path)) or None)


if __name__ == "__main__":
    main()
