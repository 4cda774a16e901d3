"""Fuses the graphs that exporters leave in place of a deformable layer back into one node.

Nothing here knows how an exporter spells a layer. `regions` finds each sum of samples, and `sums`
writes a few of its outputs out term by term: which plane, at which coordinates, times what. Each
kind of layer then reads its settings from those terms. A match is kept only if it computes the
same numbers as the graph that it replaces.
"""

import itertools
from collections.abc import Sequence
from types import ModuleType

import onnx_ir as ir

from dcnops.graph import nodes
from dcnops.graph.editor import Editor, Site
from dcnops.graph.query import name_of
from dcnops.patterns import aggregation, attention, convolution, lone
from dcnops.patterns.attempt import Attempt
from dcnops.patterns.regions import Survey, possible_samplers

# Each has NAME, applies(sum) and matches(sum).
_KINDS = (aggregation, attention, convolution)


def may_hold_one(op_types: set[str]) -> bool:
    """Whether a model of these operators is worth searching."""
    # Floor and Gather alone are in the shape arithmetic of most dynamic models.
    clamps = not op_types.isdisjoint(("Clip", "Min", "Max"))
    gathers = op_types & {"GatherND", "GatherElements"} or ("Gather" in op_types and clamps)
    return "GridSample" in op_types or ("Floor" in op_types and bool(gathers))


def fuse(editor: Editor) -> None:
    """Every deformable layer, and then each GridSample that is left."""
    for sampler in _fuse(editor, _KINDS, only_gathers=False):
        lone.replace(editor, sampler.producer())


def fuse_gathers(editor: Editor) -> None:
    """Only convolutions that are spelled as gathers, which DeformConv does better."""
    _fuse(editor, [convolution], only_gathers=True)


def _fuse(editor: Editor, kinds: Sequence[ModuleType], only_gathers: bool) -> list[ir.Value]:
    """Returns the samplers that are in no layer, whether fused or missed."""
    graphs = {graph: possible_samplers(graph) for graph in editor.model.graphs()}
    ours = (node for node in editor.graph.all_nodes() if nodes.is_ours(node) and node.outputs)
    editor.shapes.settle([node.outputs[0] for node in itertools.chain(ours, *graphs.values())])
    free = []
    for graph in (graph for graph, found in graphs.items() if found):
        survey, taken = Survey(graph, editor.shapes), set[ir.Value]()
        attempts: dict[ir.Value, Attempt] = {}
        for sampler in survey.samplers:
            misses = []
            for end in survey.ends(sampler):
                if sampler in taken or not taken.isdisjoint(survey.samplers_of(end)):
                    continue
                if end not in attempts:
                    attempts[end] = Attempt(editor, survey.region(end), kinds)
                    if (attempts[end].region.has_gathers or not only_gathers) and attempts[
                        end
                    ].fuse():
                        taken |= survey.samplers_of(end)
                misses += [attempts[end]] if attempts[end].is_miss else []
            if sampler not in taken and misses:
                miss = next((miss for miss in misses if miss.kind), misses[0])
                editor.sites.append(miss.site())
                taken.update(miss.region.samplers)
            elif sampler not in taken:
                free.append(sampler)
        for gathers in survey.unsummed(free):
            reason = "its gathers are not weighted and summed in a way that the tool can follow"
            editor.sites.append(Site(name_of(gathers[0]), "gathers", reason=reason))
    return free
