"""`inspect`: what a model holds, and what `convert` would do with it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from dcnops import loading, support
from dcnops.conversion import rewrite
from dcnops.graph.editor import Site
from dcnops.graph.shapes import InputShapes
from dcnops.loading import Source


@dataclass
class Inspection:
    sites: list[Site]
    unsupported: dict[str, int]
    """The other operators that the installed ONNX Runtime lacks on the CPU, with their counts."""


def inspect(
    model: Source,
    *,
    input_shapes: InputShapes | None = None,
    input_order: Sequence[str] | None = None,
    border: str | None = None,
) -> Inspection:
    """Lists the deformable sites of `model`. The arguments are those of `convert`."""
    conversion = rewrite(
        loading.load(model),
        target="plugin",
        input_shapes=input_shapes,
        input_order=input_order,
        border=border,
    )
    blocked = Counter(site.found for site in conversion.sites if site.blocking)
    return Inspection(conversion.sites, dict(support.unsupported(conversion.model) - blocked))
