"""`verify`: whether two models, or a model and saved outputs, agree."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnx_ir as ir

from dcnops._convert.pipeline import Options, for_stock_runtime, open_editor, rewrite
from dcnops._errors import ModelError
from dcnops._graph import loading
from dcnops._graph.loading import Source
from dcnops._graph.query import declared_shape, fed_inputs
from dcnops._graph.shapes import InputShapes, fix_inputs
from dcnops._ort import cpu_session
from dcnops._schema import DOMAIN
from dcnops._tools import feeding, intermediates, samples
from dcnops._tools.verification import narrowing, sizes
from dcnops._tools.verification.comparison import Comparison, Side, compare
from dcnops._tools.verification.differences import Difference, Limit
from dcnops._tools.verification.narrowing import Layer

TOLERANCE = 1e-4
HALF_TOLERANCE = 1e-2
QUANTISED_TOLERANCE = 5e-2


@dataclass
class Verification:
    passed: bool
    tolerance: float
    outputs: list[Difference]
    first_difference: str | None
    """If it failed: the first layer past the tolerance, of those with a result of the same name."""
    warnings: list[str]
    layers: list[Layer] = field(default_factory=list)
    """The convolutions that are below full precision."""
    rms_bound: float | None = None
    """What the outputs were judged by, if there are such layers and no tolerance was given."""
    sizes: list[dict[str, tuple[int, ...]]] = field(default_factory=list)
    """The inputs' shapes in each comparison. A failure is in the last."""


def verify(
    a: Source,
    b: Source | cpu_session.Arrays,
    *,
    inputs: feeding.Inputs = None,
    input_shapes: InputShapes | None = None,
    tolerance: float | None = None,
    precision: str | None = None,
    keep_full: Sequence[str] = (),
) -> Verification:
    """Runs both on the same input and compares their outputs.

    Two dynamic models are also compared at odd and unequal sizes, unless `inputs` holds arrays.

    Args:
        a: the reference model; or the model to check, if `b` holds saved outputs.
        b: a second model, or outputs by name, as arrays or an .npz file.
        inputs: arrays by name, an .npz file or an image. By default the inputs saved in `b`,
            or else seeded noise.
        input_shapes: the sizes of dynamic inputs, for noise and images.
        tolerance: the largest difference allowed, over the range of the reference output.
            If it is given, it takes the place of the precision's bounds too.
        precision: runs the model to check as `convert` would write it with this precision.
        keep_full: likewise.
    """
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise ModelError(f"the tolerance must be zero or more, not {tolerance}")
    if feeding.holds_arrays(a):
        raise ModelError("the model comes first, and the saved outputs second")
    warnings: list[str] = []
    varied: Sequence[ir.Value] = []
    if isinstance(b, Mapping) or feeding.is_archive(b):
        saved = b if isinstance(b, Mapping) else feeding.read_archive(str(b))
        label, model = loading.label(a), loading.load(a)
        feeds = feeding.make_feeds(model, saved if inputs is None else inputs, input_shapes)
        reference = Side(None, {name: v for name, v in saved.items() if name not in feeds})
    else:
        first, label, model = loading.load(a), loading.label(b), loading.load(b)
        shared = _inputs_of_both(first, model, label, input_shapes)
        input_shapes = {str(v.name): shape for v in shared if (shape := _usable_shape(v))}
        varied = [] if feeding.holds_arrays(inputs) else shared
        feeds = feeding.make_feeds(first, inputs, input_shapes)
        with feeding.asking_for_sizes(first, inputs, input_shapes):
            reference = _run(first, feeds, loading.label(a), warnings)
    if precision or keep_full:
        conversion = rewrite(model, Options("plugin", precision=precision, keep_full=keep_full))
        conversion.require_complete()
        model = conversion.model
    subject = _run(model, feeds, label, warnings)

    models = [side.model for side in (subject, reference) if side.model]
    narrow = next((each for each in models if narrowing.narrow_nodes(each)), None)
    usual = _usual_tolerance(models, feeds)
    if tolerance is None and reference.model and _drops_rounding(reference.model, model):
        usual = QUANTISED_TOLERANCE
        warnings.append("layers that were quantised now run in float, so the tolerance is wide")
    limit = Limit(usual if tolerance is None else tolerance)
    layers = narrowing.layers(narrow, feeds) if narrow else []
    if narrow and tolerance is None:
        result = _compare_narrow(reference, subject, narrow, feeds, limit, layers)
    else:
        result = compare(reference, subject, feeds, limit)
    tried = [{name: array.shape for name, array in feeds.items()}]
    if result.passed and reference.model and subject.model and sizes.is_dynamic(varied):
        both = (narrowing.at_full(reference.model), narrowing.at_full(subject.model))
        for shapes, further in sizes.compare_further(*both, varied, feeds, inputs, limit):
            tried.append(shapes)
            result = result.followed_by(further)
        warnings += sizes.untried(varied, tried) if result.passed else []
    warnings += [*result.warnings, *_unchecked(layers), *_zero_offsets(models[0], feeds)]
    outcome = (result.outputs, result.first_difference, warnings, layers, result.limit.rms or None)
    return Verification(result.passed, limit.relative, *outcome, tried)


def _usual_tolerance(models: Sequence[onnx.ModelProto], feeds: cpu_session.Arrays) -> float:
    half = any(t.data_type == t.FLOAT16 for model in models for t in loading.tensors(model))
    half = half or any(array.dtype == np.float16 for array in feeds.values())
    return HALF_TOLERANCE if half else TOLERANCE


def _drops_rounding(reference: onnx.ModelProto, model: onnx.ModelProto) -> bool:
    """Whether our nodes have replaced quantised arithmetic."""

    def count(each: onnx.ModelProto) -> tuple[int, int]:
        found = list(loading.nodes(each))
        rounds = (n.op_type.endswith("QuantizeLinear") or "QLinear" in n.op_type for n in found)
        return sum(rounds), sum(node.domain == DOMAIN for node in found)

    (before, ours_before), (after, ours_after) = count(reference), count(model)
    return after < before and ours_after > ours_before


def _compare_narrow(
    reference: Side,
    subject: Side,
    narrow: onnx.ModelProto,
    feeds: cpu_session.Arrays,
    limit: Limit,
    layers: list[Layer],
) -> Comparison:
    """First at full precision, so that the wide bound cannot hide a mistake in the conversion."""

    def run(model: onnx.ModelProto) -> Side:
        return Side(model, intermediates.evaluate(model, feeds, optimize=True))

    def at_full(side: Side) -> Side:
        is_narrow = side.model and narrowing.narrow_nodes(side.model)
        return run(narrowing.at_full(side.model)) if side.model and is_narrow else side

    full = at_full(subject)
    if not (strict := compare(at_full(reference), full, feeds, limit)).passed:
        strict.warnings.append("the models differ even with every layer at full precision")
        return strict
    # Independent errors add in squares.
    wide = Limit(limit.relative, math.hypot(*(layer.bound for layer in layers)))
    result = compare(reference if reference.model else full, subject, feeds, wide)
    result.passed &= all(layer.error is None or layer.error <= layer.bound for layer in layers)
    for index, layer in enumerate([] if result.passed else layers):
        alone = compare(full, run(narrowing.at_full(narrow, but=index)), feeds, wide, locate=False)
        layer.effect = max(output.rms for output in alone.outputs)
    return result


def _unchecked(layers: Sequence[Layer]) -> list[str]:
    causes = {
        None: "inside a subgraph, so only the outputs show the error",
        0.0: "no error, as this CPU took the full product; another CPU may not",
    }
    named = {error: [layer.name for layer in layers if layer.error == error] for error in causes}
    return [f"{', '.join(names)}: {causes[error]}" for error, names in named.items() if names]


def _inputs_of_both(
    reference: onnx.ModelProto, model: onnx.ModelProto, label: str, given: InputShapes | None
) -> list[ir.Value]:
    """The reference's inputs, with the sizes that are `given` and those that `model` fixes."""
    inputs = fed_inputs(open_editor(model).graph)
    graph = open_editor(reference, given).graph
    try:
        fix_inputs(graph, {str(v.name): shape for v in inputs if (shape := _usable_shape(v))})
    except ModelError as error:
        raise ModelError(f"the reference does not take the inputs of {label}: {error}") from None
    return fed_inputs(graph)


def _usable_shape(value: ir.Value) -> tuple[int | None, ...] | None:
    shape = declared_shape(value)
    return None if shape and 0 in shape else shape


def _run(
    model: onnx.ModelProto, feeds: cpu_session.Arrays, label: str, warnings: list[str]
) -> Side:
    """The model in a form that loads, and its outputs."""
    try:
        feeding.tensor_bytes(model, feeds)
        try:
            return Side(model, intermediates.evaluate(model, feeds, optimize=True))
        except cpu_session.LoadError:
            conversion = for_stock_runtime(model)
            if not conversion.changed:
                raise
        warnings.append(f"{label} does not load as it is, so it ran as standard operators")
        warnings += conversion.remarks()
        return Side(
            conversion.model, intermediates.evaluate(conversion.model, feeds, optimize=True)
        )
    except ModelError as error:
        raise type(error)(f"{label}: {error}") from error


def _zero_offsets(model: onnx.ModelProto, feeds: cpu_session.Arrays) -> list[str]:
    converted = rewrite(model, Options("plugin", input_shapes=feeding.shapes_of(feeds))).model
    traced = samples.trace(converted, feeds)
    moves = [(name, points.offsets.any()) for name, points in traced if points.has_offsets]
    if not (still := [name for name, moved in moves if not moved]):
        return []
    where = "" if len(still) == len(moves) else f" in {', '.join(still)}"
    return [f"all offsets are zero{where}, which would hide a mistake in how they are read"]
