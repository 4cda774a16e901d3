"""Fuses the graphs that exporters leave in place of a deformable layer back into one node.

Nothing here knows how an exporter spells a layer. `regions` finds each sum of samples, and `sums`
writes a few of its outputs out term by term: which plane, at which coordinates, times what. Each
kind of layer then reads its settings from those terms. That is done at sample sizes, so it only
proposes. A match is kept if it is proved to compute what it replaces.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import ModuleType

import onnx_ir as ir

from dcnops._convert.analysis.budget import Budget
from dcnops._convert.analysis.normal import GATHERS
from dcnops._convert.patterns import aggregation, attention, blend, convolution, lone
from dcnops._convert.patterns.attempt import Attempt
from dcnops._convert.patterns.regions import Region, Survey, possible_samplers
from dcnops._graph import nodes
from dcnops._graph.editor import Editor, Site
from dcnops._graph.query import is_op, live_nodes, name_of

# Each has NAME, applies(sum) and matches(sum).
_KINDS = (aggregation, attention, convolution)
_STEPS, _STEPS_PER_VALUE = 2**14, 2**9  # the budget of one site


@dataclass
class _Outcome:
    sites: dict[ir.Node, Site] = field(default_factory=dict)
    """By each sampler that was replaced."""
    misses: list[tuple[Site, list[ir.Node]]] = field(default_factory=list)
    """What looks deformable and is left, with its samplers."""


def fuse(editor: Editor) -> None:
    """Every deformable layer, and then each sample that is left."""
    # Exporters are often told one name for the heights of all the levels, and no host checks that.
    if doubting := (trusting := editor.shapes).doubting_names():
        editor.shapes = doubting
        _fuse(editor, _KINDS, only_gathers=False)
        editor.shapes = trusting
    misses = _fuse(editor, _KINDS, only_gathers=False).misses
    sites = _fuse(editor, [blend], only_gathers=True).sites
    for node in live_nodes(editor.graph):
        if site := lone.replace(editor, node):
            sites[node] = site
    for miss, samplers in misses:
        replaced = [sites[sampler] for sampler in samplers if sampler in sites]
        for site in replaced:
            if site.name != miss.name or site.found != f"{blend.NAME} as gathers":
                site.shortfall = f"the {miss.found} at '{miss.name}' is not fused: {miss.reason}"
        editor.sites += [miss] * (len(replaced) < len(samplers))


def fuse_gathers(editor: Editor) -> None:
    """Only convolutions that are spelled as gathers, which DeformConv does better."""
    editor.sites += [miss for miss, _ in _fuse(editor, [convolution], only_gathers=True).misses]


def _fuse(editor: Editor, kinds: Sequence[ModuleType], only_gathers: bool) -> _Outcome:
    graphs = {graph: possible_samplers(graph) for graph in editor.model.graphs()}
    ours = filter(nodes.is_ours, editor.graph.all_nodes())
    editor.shapes.settle(list(itertools.chain(ours, *graphs.values())))
    outcome = _Outcome()
    for graph, found in graphs.items():
        if any(is_op(node, *GATHERS) or not only_gathers for node in found):
            survey = Survey(graph, editor.shapes)
            _fuse_graph(
                survey, lambda region: Attempt(editor, region, kinds), only_gathers, outcome
            )
    return outcome


def _fuse_graph(
    survey: Survey, attempt_on: Callable[[Region], Attempt], only_gathers: bool, outcome: _Outcome
) -> None:
    taken, free, attempts = set[ir.Value](), list[ir.Value](), dict[ir.Value, Attempt]()
    for sampler in survey.samplers:
        misses, budget = [], None
        for end in survey.ends(sampler):
            if sampler in taken or (budget and budget.is_spent):
                break
            if not taken.isdisjoint(survey.samplers_of(end)):
                continue
            if end not in attempts:
                attempt = attempts[end] = attempt_on(region := survey.region(end))
                budget = budget or Budget(_STEPS + _STEPS_PER_VALUE * region.size)
                if (region.has_gathers or not only_gathers) and (site := attempt.fuse(budget)):
                    taken.update(region.samplers)
                    outcome.sites |= dict.fromkeys(_producers(region.samplers), site)
            misses += [attempts[end]] if attempts[end].is_miss else []
        if sampler not in taken and misses:
            miss = next((miss for miss in misses if miss.kind), misses[0])
            outcome.misses.append((miss.site(), _producers(miss.region.samplers)))
            taken.update(miss.region.samplers)
        elif sampler not in taken:
            free.append(sampler)
    for gathers in survey.unsummed(free):
        reason = "its gathers are not weighted and summed in a way that the tool can follow"
        outcome.misses.append((Site(name_of(gathers[0]), "gathers", reason=reason), gathers))


def _producers(values: Sequence[ir.Value]) -> list[ir.Node]:
    return [node for value in values if (node := value.producer())]
