"""Fuses the graphs that exporters leave in place of a deformable layer back into one node.

Nothing here knows how an exporter spells a layer. `regions` finds each sum of samples, and `sums`
writes a few of its outputs out term by term: which plane, at which coordinates, times what. Each
kind of layer then reads its settings from those terms. That is done at sample sizes, so it only
proposes. A match is kept if it is proved to compute what it replaces.
"""

import itertools
from collections.abc import Sequence
from types import ModuleType

import onnx_ir as ir

from dcnops._convert.analysis.budget import Budget
from dcnops._convert.patterns import aggregation, attention, convolution, lone
from dcnops._convert.patterns.attempt import Attempt
from dcnops._convert.patterns.regions import Survey, possible_samplers
from dcnops._graph import nodes
from dcnops._graph.editor import Editor, Site
from dcnops._graph.query import name_of

# Each has NAME, applies(sum) and matches(sum).
_KINDS = (aggregation, attention, convolution)
_STEPS, _STEPS_PER_VALUE = 2**14, 2**9  # the budget of one site


def fuse(editor: Editor) -> None:
    """Every deformable layer, and then each GridSample that is left."""
    free, misses = _fuse(editor, _KINDS, only_gathers=False)
    for sampler in free:
        lone.replace(editor, sampler)
    for miss, samplers in misses:
        sites = [lone.replace(editor, sampler) for sampler in samplers]
        for site in filter(None, sites):
            site.shortfall = (
                f"the {miss.found} that ends at '{miss.name}' is not fused: {miss.reason}"
            )
        editor.sites += [] if all(sites) else [miss]


def fuse_gathers(editor: Editor) -> None:
    """Only convolutions that are spelled as gathers, which DeformConv does better."""
    editor.sites += [miss for miss, _ in _fuse(editor, [convolution], only_gathers=True)[1]]


def _fuse(
    editor: Editor, kinds: Sequence[ModuleType], only_gathers: bool
) -> tuple[list[ir.Node], list[tuple[Site, list[ir.Node]]]]:
    """Returns the samplers that are in no layer, and each layer that is left with its samplers."""
    graphs = {graph: possible_samplers(graph) for graph in editor.model.graphs()}
    ours = filter(nodes.is_ours, editor.graph.all_nodes())
    editor.shapes.settle(list(itertools.chain(ours, *graphs.values())))
    free, missed = list[ir.Value](), list[tuple[Site, list[ir.Node]]]()
    for graph in (graph for graph, found in graphs.items() if found):
        survey, taken = Survey(graph, editor.shapes), set[ir.Value]()
        attempts: dict[ir.Value, Attempt] = {}
        for sampler in survey.samplers:
            misses, budget = [], None
            for end in survey.ends(sampler):
                if sampler in taken or (budget and budget.is_spent):
                    break
                if not taken.isdisjoint(survey.samplers_of(end)):
                    continue
                if end not in attempts:
                    attempt = attempts[end] = Attempt(editor, survey.region(end), kinds)
                    budget = budget or Budget(_STEPS + _STEPS_PER_VALUE * attempt.region.size)
                    if (attempt.region.has_gathers or not only_gathers) and attempt.fuse(budget):
                        taken |= survey.samplers_of(end)
                misses += [attempts[end]] if attempts[end].is_miss else []
            if sampler not in taken and misses:
                miss = next((miss for miss in misses if miss.kind), misses[0])
                missed.append((miss.site(), _producers(miss.region.samplers)))
                taken.update(miss.region.samplers)
            elif sampler not in taken:
                free.append(sampler)
        for gathers in survey.unsummed(free):
            reason = "its gathers are not weighted and summed in a way that the tool can follow"
            editor.sites.append(Site(name_of(gathers[0]), "gathers", reason=reason))
    return _producers(free), missed


def _producers(values: Sequence[ir.Value]) -> list[ir.Node]:
    return [node for value in values if (node := value.producer()) and node.graph is not None]
