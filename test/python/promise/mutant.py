"""The means to edit a finished graph, knowing what its values look like in stock ONNX Runtime."""

import copy

import numpy as np
from onnx import numpy_helper
from tool.building import Graph

from .subject import all_values, data_values, open_exposed, pick


class Unsuited(Exception):
    """The graph has no place for this mutation."""


def observe(subject, random):
    """Every value at the two plain sizes. It raises where stock does."""
    session = open_exposed(subject.model)
    return [all_values(session, trial.feeds) for trial in subject.plain_trials(random)]


class Mutant:
    """A copy of a subject. New nodes go into `g`, and from there into the graph by `replace`."""

    def __init__(self, subject, observed, random, prefix):
        self.subject, self.random = copy.deepcopy(subject), random
        self.values, self._other = observed
        self.graph = self.subject.model.graph
        self.g = Graph(subject.opset, prefix=prefix)
        used = {name for node in self.graph.node for name in node.input}
        used -= {value.name for value in self.graph.input}
        self.constants = {
            tensor.name: numpy_helper.to_array(tensor)
            for tensor in self.graph.initializer
            if tensor.name in used and 0 not in tensor.dims
        }

    def pick(self, *options):
        if not options:
            raise Unsuited
        return pick(self.random, *options)

    def node(self, op_types):
        """Each kind is as likely, however many nodes it has."""
        kind = self.pick(*sorted({node.op_type for node in self.graph.node} & set(op_types)))
        return self.pick(*(node for node in self.graph.node if node.op_type == kind))

    def data(self, types=(np.float32,), where=lambda name: True):
        names = data_values(self.graph)
        return self.pick(
            *(
                name
                for name, array in self.values.items()
                if name in names and array.dtype in types and array.size > 1 and where(name)
            )
        )

    def dynamic_axes(self, name):
        shapes = zip(self.values[name].shape, self._other[name].shape, strict=False)
        return [axis for axis, (one, other) in enumerate(shapes) if one != other]

    def size(self, name, axis):
        return self.g.Gather(self.g.Shape(name), [axis])

    def replace(self, old, new, everywhere=None):
        """Makes all of the readers of `old`, or one of them, read `new`."""
        reads = [
            (node, at)
            for node in self.graph.node
            for at, name in enumerate(node.input)
            if name == old
        ]
        everywhere = self.random.random() < 0.7 if everywhere is None else everywhere
        for node, at in reads if everywhere or not reads else [self.pick(*reads)]:
            node.input[at] = new
        for value in self.graph.output:
            value.name = new if value.name == old else value.name
        place = next((at + 1 for at, node in enumerate(self.graph.node) if old in node.output), 0)
        for node in reversed(self.g.proto.node):
            self.graph.node.insert(place, node)
        self.graph.initializer.extend(self.g.proto.initializer)
