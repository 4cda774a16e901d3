"""Changes to a finished graph that a rewriter could overlook. Each returns what it did."""

import numpy as np
from onnx import helper, numpy_helper
from tool.building import Graph, settings
from tool.speller import FLOAT, INT64

from .mutant import Mutant, Unsuited, observe
from .subject import pick

TRIES = 12
OPERATORS = {
    "Add": ["Sub", "Max"],
    "Sub": ["Add"],
    "Mul": ["Add", "Div"],
    "Div": ["Mul"],
    "Sum": ["Mean", "Max"],
    "Floor": ["Ceil", "Round"],
    "ReduceSum": ["ReduceMean", "ReduceMax", "ReduceL1"],
    "Sigmoid": ["HardSigmoid", "Tanh"],
    "Softmax": ["LogSoftmax"],
    "GreaterOrEqual": ["Greater"],
    "LessOrEqual": ["Less"],
    "And": ["Or"],
}
ATTRIBUTES = {
    "GridSample": {
        "align_corners": [0, 1],
        "padding_mode": ["border", "reflection"],
        "mode": ["nearest"],
    },
    "Softmax": {"axis": [0, 1, 2, -2]},
    "Concat": {"axis": [0, 1, 2, 3, -1, -2]},
    "Split": {"axis": [0, 2, -1]},
    "Gather": {"axis": [0, 1, 2, 3, -1]},
    "Pad": {"mode": ["edge", "reflect"]},
    "Reshape": {"allowzero": [1]},
    "Conv": {"pads": [[0, 0, 2, 2], [1, 0, 0, 0]], "strides": [[1, 2]], "dilations": [[2, 1]]},
    "DeformConv": {"pads": [[0, 0, 2, 2], [2, 1, 0, 1]]},
    "HardSigmoid": {"alpha": [0.17], "beta": [0.49]},
    "BatchNormalization": {"epsilon": [1.0]},
}


def _altered(m, array):
    array = array.copy()
    if array.dtype.kind == "f":
        step = m.pick(0.003, 0.01, 0.01, 0.03, 0.1, 0.1, -0.1, 1.0, -2.0)
        how = m.pick("times", "plus", "spread" if np.ptp(array) else "times")
        change = {"times": array, "plus": np.ones_like(array), "spread": array - array.mean()}[how]
        change = step * change
    else:
        how, step = "plus", m.pick(1, -1)
        change = np.full_like(array, step)
    if array.size > 1 and (array.dtype.kind != "f" or m.random.random() < 0.4):
        at, other = m.random.choice(array.size, 2, replace=False)
        if m.pick(False, True):
            array.flat[[at, other]] = array.flat[[other, at]]
            return array, f"elements {at} and {other} swapped"
        array.flat[at] += change.flat[at]
        return array, f"element {at} {how} {step}"
    return np.asarray(array + change, array.dtype), f"{how} {step}"


def _a_constant(m):
    """Any weights are right, so they are passed over."""
    kind = m.pick("f", "f", "i")
    weights = {n.input[1] for n in m.graph.node if n.op_type in ("Conv", "MatMul", "DeformConv")}
    return m.pick(*(n for n, a in m.constants.items() if a.dtype.kind == kind and n not in weights))


def constant(m):
    name = _a_constant(m)
    array, how = _altered(m, m.constants[name])
    tensor = next(tensor for tensor in m.graph.initializer if tensor.name == name)
    tensor.CopyFrom(numpy_helper.from_array(array, name))
    return f"{name} {how}"


def attribute(m):
    node = m.node([*ATTRIBUTES, "Transpose"])
    if node.op_type == "Transpose":
        name, value = "perm", list(settings(node)["perm"])
        a, b = m.random.choice(len(value), 2, replace=False)
        value[a], value[b] = value[b], value[a]
    else:
        name = m.pick(*ATTRIBUTES[node.op_type])
        value = m.pick(*ATTRIBUTES[node.op_type][name])
    given = settings(node) | {name: value}
    del node.attribute[:]
    node.attribute.extend(helper.make_attribute(*item) for item in given.items())
    return f"{node.name} {name}={value}"


def operator(m):
    node = m.node([*OPERATORS, "Concat"])
    if node.op_type == "Concat" or (node.op_type in ("Sub", "Div") and m.pick(False, True)):
        node.input.reverse()
        return f"{node.name} has its operands reversed"
    node.op_type = m.pick(*OPERATORS[node.op_type])
    return f"{node.name} is a {node.op_type}"


def rewire(m):
    """An operand gives way to an earlier value like it, such as a width to a height."""
    place = m.random.integers(len(m.graph.node))
    node = m.graph.node[place]
    at = m.pick(*(at for at, name in enumerate(node.input) if name in m.values))
    old = m.values[node.input[at]]
    earlier = [*m.subject.axes, *(name for n in m.graph.node[:place] for name in n.output)]
    alike = [
        name
        for name in earlier
        if (new := m.values.get(name)) is not None
        and (new.shape, new.dtype) == (old.shape, old.dtype)
        and not np.array_equal(new, old)
    ]
    node.input[at] = m.pick(*alike)
    return f"{node.name} reads {node.input[at]}"


def clamp(m):
    g, x = m.g, m.data((np.float32, np.int64))
    array, reach = m.values[x], m.pick(0.5, 0.9, 1.0, 1.5, 3.0, 10.0, 50.0)
    high = np.asarray(reach * abs(array).max(), array.dtype)
    ways = {
        "Clip": lambda: g.Clip(x, -high, high),
        "Min": lambda: g.Min(x, high),
        "Max": lambda: g.Max(-high, x),
        "Where": lambda: g.Where(g.Greater(g.Abs(x), high), 0 * high, x),
        "Mod": lambda: g.Mod(x, high + 1, fmod=1),
    }
    if array.dtype.kind == "f":
        ways["Relu"] = lambda: g.Sub(x, g.Relu(g.Sub(x, high)))
        ways["Tanh"] = lambda: g.Mul(g.Tanh(g.Div(x, high)), high)
    how = m.pick("Clip", "Clip", *ways)
    m.replace(x, ways[how]())
    return f"{x} by {how} at {high:.3g}"


def pointwise(m):
    g, x = m.g, m.data()
    ways = {
        "Abs": lambda: g.Abs(x),
        "Relu": lambda: g.Relu(x),
        "truncated": lambda: g.Cast(g.Cast(x, to=INT64), to=FLOAT),
        "in steps of 1/16": lambda: g.Div(g.Round(g.Mul(x, 16.0)), 16.0),
        "zero if small": lambda: g.Shrink(x, lambd=0.02),
        "times 1.01": lambda: g.Mul(x, 1.01),
        "plus 0.02": lambda: g.Add(x, 0.02),
        "slightly curved": lambda: g.Add(x, g.Mul(g.Mul(x, x), 1e-4)),
    }
    how = m.pick(*ways)
    m.replace(x, ways[how]())
    return f"{x} {how}"


def one_place(m):
    """Only one index of an axis changes, or all from there on, which a few probes would miss."""
    g, x = m.g, m.data()
    shape = m.values[x].shape
    axis = m.pick(*(axis for axis, size in enumerate(shape) if size > 1))
    at = int(m.random.integers(shape[axis]))
    at = m.pick(at, 4, 256) if axis in m.dynamic_axes(x) else at
    line = g.Range(0, g.Gather(g.Shape(x), axis), 1)
    test = m.pick("Equal", "Equal", "Greater")
    hit = g.node(test, [g.Reshape(line, [-1] + [1] * (len(shape) - axis - 1)), at])
    m.replace(x, g.Mul(x, g.Where(hit, m.pick(0.0, 0.9), 1.0)))
    return f"{x} where axis {axis} is {test} {at}"


def reorder(m):
    g, x = m.g, m.data((np.float32, np.int64))
    axis = int(m.random.integers(m.values[x].ndim))
    size = m.size(x, axis)

    def part(start, end, step=1):
        return g.Slice(x, [start], [end], [axis], [step])

    ways = {
        "flipped": lambda: part(-1, -(2**62), -1),
        "rolled": lambda: g.Concat(part(1, 2**62), part(0, 1), axis=axis),
        "cut to its first": lambda: part(0, 1),
        "filled with its first": lambda: g.Expand(part(0, 1), g.Shape(x)),
        "repeated after 3": lambda: g.Gather(
            x, g.Mod(g.Range(0, g.Squeeze(size), 1), 3), axis=axis
        ),
        "summed up": lambda: g.CumSum(x, axis),
    }
    how = m.pick(*ways)
    m.replace(x, ways[how]())
    return f"{x} {how} along axis {axis}"


def _input_size(m):
    """A dynamic axis of an input: its name, and its size in the graph."""
    axes, letter = m.subject.axes, m.pick(*m.subject.letters)
    name = m.pick(*(name for name in axes if letter in axes[name]))
    return letter, m.size(name, axes[name].index(letter))


def _rare_size(m):
    """A test that is false at most sizes."""
    g, (letter, size) = m.g, _input_size(m)
    number = m.pick(1, 4, 7) if letter[0] in "nc" else m.pick(1, 5, 13, 37, 100, 300, 1000)
    ways = {
        f"== {number}": (lambda: g.Equal(size, number), number),
        f"> {number}": (lambda: g.Greater(size, number), number + 1),
        "< 3": (lambda: g.Less(size, 3), 2),
        "% 8 == 3": (lambda: g.Equal(g.Mod(size, 8), 3), 11),
        "is odd": (lambda: g.Cast(g.Mod(size, 2), to=9), 5),
        "> another": (lambda: g.Greater(size, _input_size(m)[1]), 21),
    }
    how = m.pick(*ways)
    m.subject.wanted.append({letter: ways[how][1]})
    return g.Squeeze(ways[how][0]()), f"{letter} {how}"


def size_factor(m):
    g, x = m.g, m.data()
    if m.pick(False, True):
        test, when = _rare_size(m)
        op_type, values = m.pick(("Mul", (1.1, 1.0)), ("Add", (0.25, 0.0)))
        m.replace(x, g.node(op_type, [x, g.Where(test, *values)]))
        return f"{x} has a {op_type} if {when}"
    (letter, size), limit = _input_size(m), m.pick(32, 256, 256, 512)
    limit = 4 if letter[0] in "nc" else limit
    m.subject.wanted.append({letter: limit * 3 // 2})
    real = g.Cast(size, to=FLOAT)
    ways = {
        f"max(1, {letter} / {limit})": lambda: g.Max(g.Div(real, float(limit)), 1.0),
        f"min({letter}, {limit}) / {letter}": lambda: g.Div(g.Min(real, float(limit)), real),
        f"{letter} // 2 * 2 / {letter}": lambda: g.Div(
            g.Cast(g.Mul(g.Div(size, 2), 2), to=FLOAT), real
        ),
    }
    how = m.pick(*ways)
    m.replace(x, g.Mul(x, ways[how]()))
    return f"{x} times {how}"


def size_value(m):
    """A size that the graph has measured is rounded or limited."""
    g, shapes = m.g, {node.output[0] for node in m.graph.node if node.op_type == "Shape"}
    sizes = [n for n in m.graph.node if n.op_type in ("Gather", "Cast") and n.input[0] in shapes]
    x = m.pick(*sizes).output[0]
    ways = {
        "at most 256": lambda: g.Min(x, 256),
        "at least 2": lambda: g.Max(x, 2),
        "rounded up to even": lambda: g.Add(x, g.Mod(x, 2)),
        "rounded down to 8": lambda: g.Mul(g.Div(x, 8), 8),
    }
    how = m.pick(*ways)
    m.replace(x, ways[how](), everywhere=m.random.random() < 0.3)
    return f"{x} {how}"


def pad_or_crop(m):
    g, maps = m.g, {n.input[0] for n in m.graph.node if n.op_type == "GridSample"}
    among = m.pick(maps, m.subject.axes, m.values)
    x = m.data(where=lambda name: name in among and m.dynamic_axes(name))
    axis, rank = m.pick(*m.dynamic_axes(x), m.dynamic_axes(x)[-1]), m.values[x].ndim
    size, unit, limit = m.size(x, axis), m.pick(2, 8, 8, 32), m.pick(16, 256, 300)

    def padded(value, amount):
        at = np.eye(2 * rank, dtype=np.int64)[axis + m.pick(0, rank, rank)]
        return g.Pad(value, g.Mul(amount, at))

    def cropped(end):
        return g.Slice(x, [0], end, [axis])

    ways = {
        f"padded to a multiple of {unit}": lambda: padded(x, g.Mod(g.Neg(size), unit)),
        "padded to at least 8": lambda: padded(x, g.Max(g.Sub(8, size), 0)),
        "cropped to an even size": lambda: cropped(g.Sub(size, g.Mod(size, 2))),
        f"cropped to {limit}": lambda: cropped([limit]),
        "cropped to another's size": lambda: cropped(_input_size(m)[1]),
        f"zero past {limit}": lambda: padded(cropped([limit]), g.Max(g.Sub(size, limit), 0)),
    }
    how = m.pick(*ways, next(iter(ways)))
    m.replace(x, ways[how]())
    return f"{x} {how} along axis {axis}"


def squeeze(m):
    """Without axes, so that the rank depends on the sizes."""
    x = m.pick(m.graph.output[0].name, m.data(where=m.dynamic_axes))
    m.replace(x, m.g.Squeeze(x))
    return x


def branch(m):
    g, x = m.g, m.data()
    if m.subject.letters and m.random.random() < 0.8:
        test, when = _rare_size(m)
    else:
        limit = 4 * float(abs(m.values[x]).max())
        test, when = g.Greater(g.ReduceMax(x, keepdims=0), limit), f"it exceeds {limit:.3g}"
    rare, usual = (Graph(g.opset, prefix=f"{g.prefix}{name}") for name in ("rare", "usual"))
    branches = {
        "then_branch": rare.finish(rare.Mul(x, 0.5)),
        "else_branch": usual.finish(usual.Identity(x)),
    }
    m.replace(x, g.If(test, **branches))
    return f"{x} is halved if {when}"


def leak(m):
    x = m.data(where=lambda name: name not in {value.name for value in m.graph.output})
    m.graph.output.append(helper.make_tensor_value_info(x, FLOAT, None))
    return f"{x} is an output"


def free_axes(m):
    """Axes become independent of all others, with a new name or with none."""
    axes, is_named = m.subject.axes, m.pick(False, True)
    declared = {value.name: value.type.tensor_type.shape.dim for value in m.graph.input}
    places = [(name, at) for name in axes for at in range(len(axes[name]))]
    dynamic = [(name, at) for name, at in places if axes[name][at] in m.subject.letters]
    chosen = m.pick(dynamic, [m.pick(*places)], [m.pick(*(dynamic or places))])
    for name, at in chosen or m.pick():
        letter = f"{m.g.prefix}{name}{at}"
        m.subject.follows[letter], axes[name][at] = axes[name][at], letter
        declared[name][at].Clear()
        if is_named:
            declared[name][at].dim_param = letter
    return f"{chosen} {'renamed' if is_named else 'anonymous'}"


def overridable(m):
    name = _a_constant(m) if m.random.random() < 0.7 else m.pick(*m.constants)
    array = m.constants[name]
    m.subject.overrides[name], how = _altered(m, array)
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    m.graph.input.append(helper.make_tensor_value_info(name, kind, array.shape))
    return f"{name}, fed with {how}"


def defaults(m):
    """Inputs get an initializer, whose shape is only one of those that they take."""
    names = [name for name in m.subject.axes if name not in m.subject.optional]
    names = m.pick([m.pick(*names)], names[1:] or names)
    m.graph.initializer.extend(numpy_helper.from_array(m.values[name], name) for name in names)
    m.subject.optional.update(names)
    return str(names)


MUTATIONS = [
    *[constant, clamp] * 4,
    *[size_factor, pad_or_crop, free_axes] * 3,
    *[attribute, branch, one_place] * 2,
    *(operator, rewire, pointwise, reorder, size_value, squeeze, leak, overridable, defaults),
]


def mutate(subject, count, random, only=None):
    """The subject with up to `count` mutations that stock still runs, and what they were."""
    done = []
    observed = _runs(subject, random) if count else None
    for _ in range(TRIES):
        if len(done) == count or observed is None:
            break
        mutation = pick(random, *(each for each in MUTATIONS if only in (None, each.__name__)))
        mutant = Mutant(subject, observed, random, f"mutation{len(done)}_")
        try:
            description = f"{mutation.__name__}: {mutation(mutant)}"
        except Unsuited:
            continue
        after = _runs(mutant.subject, random)
        # A stray broadcast would take gigabytes at the larger sizes.
        if after and _largest(after) <= 4 * _largest(observed):
            subject, observed = mutant.subject, after
            done.append(description)
    return subject, done


def _runs(subject, random):
    try:
        return observe(subject, random)
    except Exception:  # ONNX Runtime's errors have no common base
        return None


def _largest(observed):
    return max(array.size for array in observed[1].values())
