"""A graph under test, and the inputs that it is tried on."""

from dataclasses import dataclass, field

import numpy as np
import onnx
import onnxruntime

LEVELS = onnxruntime.GraphOptimizationLevel


def pick(random, *options):
    return options[random.integers(len(options))]


def session_options(optimise=False):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.enable_cpu_mem_arena = False
    options.graph_optimization_level = LEVELS.ORT_ENABLE_ALL if optimise else LEVELS.ORT_DISABLE_ALL
    return options


def open_session(model, options=None):
    options = options or session_options()
    return onnxruntime.InferenceSession(model.SerializeToString(), options, enable_fallback=0)


def open_exposed(model):
    """A stock session whose outputs are all of the graph's values."""
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    known = {value.name for value in model.graph.output} | {""}
    names = [name for node in model.graph.node for name in node.output if name not in known]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return open_session(exposed)


def all_values(session, feeds):
    names = [value.name for value in session.get_outputs()]
    values = feeds | dict(zip(names, session.run(None, feeds), strict=True))
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def data_values(graph):
    """The names of the values that depend on the inputs' contents, and not only on their sizes."""
    names = {value.name for value in graph.input}
    for node in graph.node:
        if node.op_type == "If" or (node.op_type != "Shape" and names.intersection(node.input)):
            names.update(node.output)
    return names


@dataclass
class Trial:
    name: str
    sizes: dict
    feeds: dict

    def __str__(self):
        return f"{self.name} {self.sizes}"


@dataclass
class Subject:
    """An axis named n... is a batch, c... channels, and q... queries. Others are a map's sides."""

    model: onnx.ModelProto
    becomes: set | None
    """The names of which the one node that replaces the layer has one, if that is promised."""
    stride: int = 1
    """The maps' sides are this many times as long."""
    foreign: onnx.NodeProto | None = None
    """A node beside the graph, which stock lacks, and whose conversion raises the opset."""
    axes: dict = field(default_factory=dict)
    """Each input's sizes and names of axes, whatever the model declares."""
    follows: dict = field(default_factory=dict)
    """Axes that a mutation has freed, and the axis or size that each was."""
    wanted: list = field(default_factory=list)
    """Sizes at which a mutation shows."""
    overrides: dict = field(default_factory=dict)
    """Other contents for the initializers that are inputs."""
    optional: set = field(default_factory=set)
    """Inputs that have a default."""

    def __post_init__(self):
        self.axes = self.axes or {
            value.name: [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
            for value in self.model.graph.input
        }
        for value in self.model.graph.output:
            value.type.tensor_type.ClearField("shape")

    @property
    def opset(self):
        return next(entry.version for entry in self.model.opset_import if not entry.domain)

    @property
    def letters(self):
        named = {axis for axes in self.axes.values() for axis in axes if isinstance(axis, str)}
        return sorted(named - self.follows.keys())

    def for_us(self):
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        if self.foreign:
            model.graph.node.append(self.foreign)
            model.graph.output.add(name=self.foreign.output[0]).type.tensor_type.elem_type = 1
            model.opset_import.add(domain=self.foreign.domain, version=1)
        return model

    def draw_sizes(self, random, batches, sides):
        def size(letter):
            if letter[0] in "nc":
                return int(pick(random, *batches))
            stride = 1 if letter[0] == "q" else self.stride
            return int(pick(random, *sides) * stride - random.integers(stride))

        return {letter: size(letter) for letter in self.letters}

    def trial(self, random, name, sizes, scale=1.0, tails=0.0, is_plain=False):
        """A plain trial is one that the graph took before its inputs were mutated."""
        sizes = dict(sizes)
        for letter, former in self.follows.items():
            same = sizes.get(former, former)
            sizes[letter] = same if is_plain else pick(random, same, same, 1, 1, same + 1, 2 * same)
        feeds = {}
        for value, axes in self.axes.items():
            shape = [sizes.get(axis, axis) for axis in axes]
            noise = scale * random.standard_normal(shape, np.float32)
            feeds[value] = noise * np.exp(tails * random.standard_normal(shape, np.float32))
        if not is_plain and random.random() < 0.7:
            feeds |= self.overrides
        elif not is_plain:
            feeds = {value: array for value, array in feeds.items() if value not in self.optional}
        return Trial(name, sizes, feeds)

    def plain_trials(self, random):
        """Two, between which every dynamic axis differs."""
        for batch, sides in ((2, range(9, 13)), (3, range(17, 24))):
            yield self.trial(
                random, "plain", self.draw_sizes(random, [batch], sides), is_plain=True
            )

    def trials(self, random):
        def sizes(batches=(1, 2, 3), sides=range(2, 20)):
            return self.draw_sizes(random, batches, sides)

        yield next(self.plain_trials(random))
        yield self.trial(random, "odd", sizes([1], range(3, 20, 2)), 0.5)
        yield self.trial(random, "far", sizes(), 5.0)
        yield self.trial(random, "tails", sizes(), tails=2.0)
        yield self.trial(random, "large and far", sizes([1], range(30, 60)), 15.0)
        yield self.trial(random, "faint", sizes([2, 5], [8, 16]), 0.05)
        if not (self.letters or self.follows):
            yield self.trial(random, "very far", {}, 300.0)
            return
        for _ in range(3):
            yield self.trial(random, "tiny", sizes(sides=(1, 1, 2, 3, 4, 7)), 0.5)
        for letter in self.letters:
            if letter[0] in "ncq":
                yield self.trial(random, "empty", sizes() | {letter: 0})
        for letter in [letter for letter in self.letters if letter[0] not in "nc"][:3]:
            long = {letter: int(random.integers(257, 700))}
            yield self.trial(random, "long", sizes([1], range(3, 7)) | long)
        for wanted in self.wanted:
            yield self.trial(random, "aimed", sizes([1, 2], range(4, 10)) | wanted)
