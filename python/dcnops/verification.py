"""`verify`: whether two models, or a model and saved outputs, agree."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from dcnops import feeding, loading, running, saving
from dcnops.conversion import for_stock_runtime, open_editor, rewrite
from dcnops.errors import ModelError
from dcnops.graph import nodes
from dcnops.graph.query import attributes, declared_shape, fed_inputs, name_of
from dcnops.graph.shapes import InputShapes, fix_inputs
from dcnops.loading import Source

TOLERANCE = 1e-4
HALF_TOLERANCE = 1e-2


@dataclass
class Difference:
    name: str
    absolute: float
    """The largest difference; infinite if the shapes, or the places of NaN or infinity, differ."""
    relative: float
    """The same, over the range of the reference."""


@dataclass
class Verification:
    passed: bool
    tolerance: float
    outputs: list[Difference]
    first_difference: str | None
    """If it failed: the first layer past the tolerance, of those with a result of the same name."""
    warnings: list[str]


def verify(
    a: Source,
    b: Source | running.Arrays,
    *,
    inputs: feeding.Inputs = None,
    input_shapes: InputShapes | None = None,
    tolerance: float | None = None,
) -> Verification:
    """Runs both on the same input and compares their outputs.

    Args:
        a: the reference model; or the model to check, if `b` holds saved outputs.
        b: a second model, or outputs by name, as arrays or an .npz file.
        inputs: arrays by name, an .npz file or an image. By default the inputs saved in `b`,
            or else seeded noise.
        input_shapes: the sizes of dynamic inputs, for noise and images.
        tolerance: the largest difference allowed, over the range of the reference output.
    """
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise ModelError(f"the tolerance must be zero or more, not {tolerance}")
    if isinstance(a, Mapping) or feeding.is_archive(a):
        raise ModelError("the model comes first, and the saved outputs second")
    warnings: list[str] = []
    if isinstance(b, Mapping) or feeding.is_archive(b):
        saved = b if isinstance(b, Mapping) else feeding.read_archive(str(b))
        models = [loading.load(a)]
        feeds = feeding.make_feeds(models[0], saved if inputs is None else inputs, input_shapes)
        model, actual = _run(models[0], feeds, loading.label(a), warnings)
        reference, expected = None, {k: v for k, v in saved.items() if k not in feeds}
    else:
        models = [loading.load(a), loading.load(b)]
        input_shapes = input_shapes or _sizes_for_both(models[0], models[1], loading.label(b))
        feeds = feeding.make_feeds(models[0], inputs, input_shapes)
        reference, expected = _run(models[0], feeds, loading.label(a), warnings)
        model, actual = _run(models[1], feeds, loading.label(b), warnings)

    if tolerance is None:
        half = any(t.data_type == t.FLOAT16 for m in models for t in loading.tensors(m))
        half = half or any(array.dtype == np.float16 for array in feeds.values())
        tolerance = HALF_TOLERANCE if half else TOLERANCE
    pairs = _pair(expected, actual, saved=reference is None)
    outputs = [_difference(name, *pair) for name, pair in pairs.items()]
    passed = all(output.relative <= tolerance for output in outputs)
    first = None
    if not passed and reference is not None:
        first = _first_difference(reference, model, feeds, tolerance)
    for name, pair in pairs.items():
        wanted, found = (list(_numbers(side).shape) for side in pair)
        if wanted != found:
            warnings.append(f"output '{name}' has shape {found}, but the reference has {wanted}")
    warnings += [
        f"output '{name}' holds NaN or infinity"
        for name, (_, result) in pairs.items()
        if not np.isfinite(_numbers(result)).all()
    ]
    return Verification(passed, tolerance, outputs, first, warnings + _zero_offsets(model, feeds))


def _sizes_for_both(reference: onnx.ModelProto, model: onnx.ModelProto, label: str) -> InputShapes:
    """The sizes that `model` fixes, which `reference` may leave dynamic."""
    shapes = {str(v.name): declared_shape(v) for v in fed_inputs(open_editor(model).graph)}
    fixed = {name: shape for name, shape in shapes.items() if shape and 0 not in shape}
    graph = open_editor(reference).graph
    try:
        fix_inputs(graph, fixed)
    except ModelError as error:
        raise ModelError(f"the reference does not take the inputs of {label}: {error}") from None
    return fixed


def _run(
    model: onnx.ModelProto, feeds: running.Arrays, label: str, warnings: list[str]
) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """The model in a form that loads, and its outputs."""
    try:
        feeding.tensor_bytes(model, feeds)
        try:
            return model, _evaluate(model, feeds, optimize=True)
        except running.LoadError:
            conversion = for_stock_runtime(model)
            if not conversion.changed:
                raise
        warnings.append(f"{label} does not load as it is, so it ran as standard operators")
        warnings += conversion.remarks()
        return conversion.model, _evaluate(conversion.model, feeds, optimize=True)
    except ModelError as error:
        raise ModelError(f"{label}: {error}") from error


def _evaluate(
    model: onnx.ModelProto, feeds: running.Arrays, extra: Sequence[str] = (), optimize: bool = False
) -> dict[str, Any]:
    """The outputs, and the intermediate values named in `extra`."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    present = {output.name for output in model.graph.output}
    probe.graph.output.extend(onnx.ValueInfoProto(name=n) for n in sorted({*extra} - present))
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
    cast = {
        name: array.astype(onnx.helper.tensor_dtype_to_np_dtype(types[name]), copy=False)
        for name, array in feeds.items()
    }
    options = running.session_options(plugin=True, optimize=optimize)
    with saving.serialized(probe) as source:
        return running.run(running.open_session(source, options), cast)


def _pair(
    expected: Mapping[str, Any], actual: Mapping[str, Any], saved: bool
) -> dict[str, tuple[Any, Any]]:
    if set(actual) <= set(expected) and (saved or len(actual) == len(expected)):
        return {name: (expected[name], result) for name, result in actual.items()}
    if len(actual) == len(expected) and set(actual).isdisjoint(expected):
        in_order = zip(expected.values(), actual.values(), strict=True)
        return dict(zip(actual, in_order, strict=True))
    if not expected:
        raise ModelError(f"the saved arrays hold only inputs: add {', '.join(actual)}")
    raise ModelError(f"the outputs differ: {', '.join(expected)} against {', '.join(actual)}")


def _numbers(result: Any) -> np.ndarray:
    """A tensor, or the numbers of a sequence or map. Text counts by its bytes."""
    if isinstance(result, list | dict):
        items = result.values() if isinstance(result, dict) else result
        return np.concatenate([np.zeros(0), *(_numbers(item).ravel() for item in items)])
    array = np.asarray(result)
    if array.dtype.kind in "OUS":
        array = np.frombuffer(repr(array.tolist()).encode(), np.uint8)
    return array.astype(np.float64)


def _difference(name: str, reference: Any, result: Any) -> Difference:
    expected, actual = _numbers(reference), _numbers(result)
    finite = np.isfinite(expected)
    if expected.shape != actual.shape or not (
        np.array_equal(expected[~finite], actual[~finite], equal_nan=True)
        and np.isfinite(actual[finite]).all()
    ):
        return Difference(name, math.inf, math.inf)
    if not finite.any():
        return Difference(name, 0.0, 0.0)
    expected, actual = expected[finite], actual[finite]
    error = float(np.abs(actual - expected).max())
    return Difference(name, error, error / float(np.ptp(expected) or abs(expected[0]) or 1))


def _first_difference(
    reference: onnx.ModelProto, model: onnx.ModelProto, feeds: running.Arrays, tolerance: float
) -> str | None:
    known = {name for node in reference.graph.node for name in node.output}
    layers = {name: node for node in model.graph.node for name in node.output if name in known}
    sizes = feeding.tensor_bytes(model, feeds)
    for names in _batches({name: size for name, size in sizes.items() if name and name in layers}):
        expected, actual = _evaluate(reference, feeds, names), _evaluate(model, feeds, names)
        for name in names:
            if _difference(name, expected[name], actual[name]).relative > tolerance:
                return f"{layers[name].name or name} ({layers[name].op_type})"
    return None


def _batches(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    """As many values at a time as memory comfortably holds."""
    batch, total = list[str](), 0
    for name, size in sizes.items():
        if batch and total + size > running.physical_memory() // 16:
            yield batch
            batch, total = [], 0
        batch.append(name)
        total += size
    yield batch


def _zero_offsets(model: onnx.ModelProto, feeds: running.Arrays) -> list[str]:
    converted = rewrite(model, target="plugin", input_shapes=feeding.shapes_of(feeds)).model
    layers = {
        node: str(operand.name)
        for node in filter(nodes.is_ours, open_editor(converted).graph)
        for role, operand in nodes.inputs(node).items()
        if role in ("offset", "offset_mask")
    }
    values = _evaluate(converted, feeds, list(layers.values())) if layers else {}
    still = [name_of(node) for node, name in layers.items() if not _moves(node, values[name])]
    if not still:
        return []
    where = "" if len(still) == len(layers) else f" in {', '.join(still)}"
    return [f"all offsets are zero{where}, which would hide a mistake in how they are read"]


def _moves(node: Any, array: np.ndarray) -> bool:
    settings = attributes(node)
    if nodes.layout(node.op_type, settings) == "nchw":
        array = array.transpose(nodes.TO_NHWC)
    if node.op_type == "DCNv2Packed":
        array = array[..., : array.shape[-1] // 3 * 2]
    if node.op_type == "DCNv4":
        points = nodes.point_count(settings)
        channels = np.arange(3 * points * settings["group"])
        array = array[..., channels[channels % (3 * points) < 2 * points]]
    return bool(array.any())
