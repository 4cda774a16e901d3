"""The product of a term's factors, as one input of a node."""

from collections.abc import Sequence

import numpy as np

from dcnops._convert.analysis import views
from dcnops._convert.analysis.elements import Elements
from dcnops._convert.analysis.lineage import Lineage
from dcnops._convert.analysis.normal import NormalForm
from dcnops._convert.analysis.views import Frame, View
from dcnops._convert.patterns.terms import ONE


def separate(
    form: NormalForm, factors: Sequence[Elements], shape: tuple[int, ...]
) -> tuple[np.ndarray, list[Elements]]:
    """The product of the factors that are fixed numbers, of this shape; and the others."""
    product, variables = np.ones(shape), []
    for factor in factors:
        if not is_fixed(form, factor):
            roots = Lineage(form, factor).roots()
            if not is_fixed(form, roots):
                variables.append(factor)
                continue
            if not all(form.is_constant(tensor) for tensor, _ in factor.by_tensor()):
                factor = roots  # a constant is taken as the graph has it, perhaps quantised
        product = product * factor.numbers(form)
    return product, variables


def as_views(
    form: NormalForm, variables: Sequence[Elements], scale: np.ndarray, frame: Frame, what: str
) -> list[View]:
    """Views whose product is that of `variables` and a `scale` for each column."""
    ones = Elements.of(ONE, np.zeros((len(frame.places), len(scale)), np.int64))
    first, *others = variables or [ones]
    factors = (first.with_map(first.scale * scale, 0), *others)
    return [views.cheapest(form, Lineage(form, factor).cuts(), frame, what) for factor in factors]


def is_fixed(form: NormalForm, elements: Elements) -> bool:
    return all(form.is_fixed(tensor) for tensor, _ in elements.by_tensor())
