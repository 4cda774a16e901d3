"""The one pipeline: its options, its passes in their order, and `convert`."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass, RemoveUnusedOpsetsPass

from dcnops._convert import (
    bodies,
    dialects,
    folds,
    patterns,
    precisions,
    standard,
    static,
    validation,
)
from dcnops._convert.dialects.reading import Hints
from dcnops._convert.opset import OLDEST, change_opset
from dcnops._convert.patterns import glance
from dcnops._convert.standard.convolution import DEFORM_CONV_OPSET
from dcnops._convert.standard.sampling import GRID_SAMPLE_OPSET
from dcnops._errors import ModelError, UsageError, named_step, plain, summary, warn
from dcnops._graph import loading, outline, skeleton
from dcnops._graph.editor import Editor, Site
from dcnops._graph.loading import Source
from dcnops._graph.nodes import is_ours
from dcnops._graph.query import declared_shape, is_op
from dcnops._graph.shapes import InputShapes, fix_inputs
from dcnops._graph.supplied_weights import OWN_WEIGHTS, Weights
from dcnops._ort import coverage, cpu_session
from dcnops._ort.private import MissingRuntime
from dcnops._schema import BORDERS, DOMAIN, SAMPLE

TARGETS = ("dcnops", "plugin", "standard")
_ROLES = ("x", "offset", "mask", "offset_mask", "weight", "bias")


@dataclass(frozen=True)
class Options:
    """`convert` describes the first seven. The others are for sessions."""

    target: str = "dcnops"
    opset: int | None = None
    input_shapes: InputShapes | None = None
    input_order: Sequence[str] | None = None
    border: str | None = None
    precision: str | None = None
    keep_full: Sequence[str] = ()

    for_other_tools: bool = True
    """Whether to declare outputs, raise the opset for bodies, and fold a static model."""
    fuse: bool = True
    """Whether graphs of standard operators become our nodes."""
    keep_standard_nodes: bool = False
    """Whether DeformConv and Swish stay, where the model's opset has them."""
    sample_first: bool = True
    """Whether attention may come before its projection. That would slow a function body down, so
    only the target "plugin" does it."""
    supplied: Weights = OWN_WEIGHTS

    def __post_init__(self) -> None:
        if self.target not in TARGETS:
            raise ModelError(f"the target must be one of {', '.join(TARGETS)}, not {self.target!r}")
        if self.border not in (None, *BORDERS):
            raise ModelError(f"the border must be one of {', '.join(BORDERS)}, not {self.border!r}")
        newest = onnx.defs.onnx_opset_version()
        if self.opset is not None and not OLDEST <= self.opset <= newest:
            raise ModelError(f"the opset must be from {OLDEST} to {newest}, not {self.opset}")
        if self.input_order is not None:
            _check_input_order(self.input_order)
        precisions.check(self.precision)
        if self.target == "standard" and (self.precision not in (None, "full") or self.keep_full):
            raise ModelError("standard operators have no precision: choose another target")


@dataclass
class Conversion:
    model: onnx.ModelProto
    sites: list[Site]
    changed: bool
    limits: list[str] = field(default_factory=list)
    """Where the result will not run."""

    def require_complete(self) -> None:
        _require_complete(self.sites)

    def check_loading(self, *, for_other_hosts: bool) -> list[str]:
        """Refuses a result that does not load. Returns a warning where that cannot be judged."""
        try:
            _require_loadable(self.model)
        except (MissingRuntime, FileNotFoundError) as error:
            return [f"the result is unchecked: {error}"]
        except ModelError as error:
            missing = coverage.unsupported(self.model).keys()
            if missing and missing <= {site.found for site in self.sites if site.reason}:
                return [f"the result needs another project's library: {error}"]
            if missing and for_other_hosts and all(map(onnx.defs.has, missing)):
                return [f"the result is for other hosts: {error}"]
            raise ModelError(f"the result would not run (--no-check writes it): {error}") from error
        return []

    def remarks(self) -> list[str]:
        """What was assumed or left alone, once for each cause."""
        names: dict[str, list[str]] = {}
        for site in self.sites:
            left = [f"left as it is: {site.reason}"] if site.reason else []
            if site.shortfall and site.becomes == SAMPLE:
                left.append(f"only its sampling is replaced: {site.shortfall}")
            for remark in [*left, *(f"assumed {assumption}" for assumption in site.assumptions)]:
                names.setdefault(remark, []).append(site.name)
        return [
            plain(f"'{first}'{f' and {len(more)} more' if more else ''}: {remark}")
            for remark, (first, *more) in names.items()
        ]

    def accept(self) -> onnx.ModelProto:
        """The model if it is complete, with a warning for each remark."""
        self.require_complete()
        for remark in self.remarks():
            warn(remark)
        return self.model


def convert(
    model: Source,
    *,
    target: str = "dcnops",
    opset: int | None = None,
    input_shapes: InputShapes | None = None,
    input_order: Sequence[str] | None = None,
    border: str | None = None,
    precision: str | None = None,
    keep_full: Sequence[str] = (),
) -> onnx.ModelProto:
    """Returns a copy of `model`, weights included, in which each deformable layer is one node.

    Args:
        model: a ModelProto, its bytes, or a path.
        target: "dcnops" for the plug-in's nodes, each with its standard form for hosts that lack
            the plug-in; "plugin" for those nodes alone; or "standard" for standard operators only.
        opset: the standard opset of the result. By default it rises only if `target` needs it to.
        input_shapes: fixed sizes by input name. A size of None stays dynamic.
        input_order: the inputs of third-party convolution nodes, such as
            ("x", "weight", "offset"), where their shapes do not tell.
        border: the border rule of third-party convolution nodes.
        precision: "full", "bits16" or "bits8", for the convolutions. By default each keeps its own.
        keep_full: the names of convolutions that stay at "full". They may hold * and ?.

    Raises:
        ModelError: if the model is damaged, or holds a deformable node that cannot be converted.
            What was assumed, and each pattern that was left alone, is a UserWarning. What keeps the
            result from running in the installed ONNX Runtime is a RuntimeWarning.
        RuntimeError: for a fault in dcnops. It names the pass.
    """
    options = Options(target, opset, input_shapes, input_order, border, precision, keep_full)
    conversion = rewrite(loading.load(model), options)
    result = conversion.accept()
    for limit in conversion.limits:
        warn(limit, RuntimeWarning)
    with contextlib.suppress(MissingRuntime):
        if missing := coverage.unsupported(result):
            warn(f"ONNX Runtime lacks {', '.join(missing)}, which the result needs", RuntimeWarning)
    return result


def has_work(model: onnx.ModelProto) -> bool:
    """Whether the operators of `model`, which may be an outline, make it worth converting."""
    used, opset = outline.operators(model), outline.opsets(model).get("", 0)
    is_named = any(dialects.is_candidate(*operator, opset) for operator in used)
    return is_named or glance.may_hold_one(model)


def for_stock_runtime(
    model: onnx.ModelProto,
    has_deform_conv: Callable[[], bool] = lambda: ("", "DeformConv") in cpu_session.cpu_kernels(),
) -> Conversion:
    """The model in the standard operators that an engine has, by default ONNX Runtime."""
    options = Options("standard", for_other_tools=False)
    conversion = rewrite(model, options)
    needed = any(node.op_type == "DeformConv" for node in loading.nodes(conversion.model))
    if needed and not has_deform_conv():
        return rewrite(model, replace(options, opset=DEFORM_CONV_OPSET - 1))
    return conversion


def rewrite(original: onnx.ModelProto, options: Options) -> Conversion:
    """Converts what it can of a loaded model, which it leaves unchanged."""
    job = _Job(open_editor(original, options.input_shapes), options)
    for run in _passes(options):
        with named_step(run.__name__.strip("_").replace("_", " ")):
            run(job)
    editor = job.editor
    restated = options.for_other_tools and (editor.model.functions or bodies.of(original))
    if not (editor.changed or options.input_shapes or restated):
        return Conversion(original, editor.sites, False, job.limits)
    model = close_editor(editor)
    return Conversion(model, editor.sites, editor.changed or model != original, job.limits)


@dataclass
class _Job:
    """What one pass leaves for the next."""

    editor: Editor
    options: Options
    hidden: set[str] = field(default_factory=set)
    limits: list[str] = field(default_factory=list)

    def move_to(self, opset: int) -> None:
        if opset != self.editor.opset:
            self.editor = _at_opset(self.editor, opset)


def _passes(options: Options) -> list[Callable[[_Job], None]]:
    ours, bodied = options.target != "standard", options.target == "dcnops"
    has_deform_conv = (options.opset or DEFORM_CONV_OPSET) >= DEFORM_CONV_OPSET
    has_grid_sample = (options.opset or GRID_SAMPLE_OPSET) >= GRID_SAMPLE_OPSET
    for_compilers = not ours and options.for_other_tools
    wanted = {
        _hide_supplied_weights: options.supplied is not OWN_WEIGHTS,
        _reveal_shapes: ours,
        _adopt_dialects: True,
        _fuse_patterns: ours and options.fuse,
        _fuse_gathers: not ours and has_deform_conv,
        _fuse_grid_samples: not ours and not has_grid_sample,
        _fold_neighbours: ours or not has_grid_sample,
        _restore_supplied_weights: options.supplied is not OWN_WEIGHTS,
        _set_opset: ours and options.opset,
        _raise_opset_for_bodies: bodied and options.for_other_tools,
        _fold_sizes: for_compilers,
        _lower_to_standard: not ours,
        _make_static: for_compilers,
        _set_precision: ours,
        _declare_our_outputs: ours and options.for_other_tools,
        _attach_bodies: bodied,
        _declare_fixed_sizes: options.input_shapes,
    }
    return [run for run, applies in wanted.items() if applies]


def _hide_supplied_weights(job: _Job) -> None:
    job.hidden = job.options.supplied.hide(job.editor.graph)


def _reveal_shapes(job: _Job) -> None:
    bodies.reveal_shapes(job.editor)


def _adopt_dialects(job: _Job) -> None:
    options = job.options
    job.move_to(dialects.least_opset(job.editor))
    hints = Hints(tuple(options.input_order) if options.input_order else None, options.border)
    keeps = options.keep_standard_nodes or options.target == "standard"
    dialects.adopt(job.editor, hints, (options.opset or job.editor.opset) if keeps else 0)
    if options.target == "standard":  # what could not be read cannot be lowered
        _require_complete(job.editor.sites)


def _fuse_patterns(job: _Job) -> None:
    patterns.fuse(job.editor)


def _fuse_gathers(job: _Job) -> None:
    patterns.fuse_gathers(job.editor)


def _fuse_grid_samples(job: _Job) -> None:
    """Below their opset, they go down as our nodes do."""
    if any(is_op(node, "GridSample") for node in job.editor.graph.all_nodes()):
        patterns.fuse(job.editor)


def _fold_neighbours(job: _Job) -> None:
    folds.fold(job.editor, job.options.sample_first and job.options.target == "plugin")


def _restore_supplied_weights(job: _Job) -> None:
    job.options.supplied.restore(job.editor, job.hidden)


def _set_opset(job: _Job) -> None:
    job.move_to(job.options.opset or job.editor.opset)


def _raise_opset_for_bodies(job: _Job) -> None:
    """A model that cannot get there stays as it is, and needs the plug-in."""
    if job.editor.opset < OLDEST and any(map(is_ours, job.editor.graph.all_nodes())):
        twin = Editor(job.editor.model.clone(), job.editor.host)
        twin.sites = job.editor.sites
        with contextlib.suppress(ModelError):
            job.editor = _at_opset(twin, OLDEST)


def _fold_sizes(job: _Job) -> None:
    """What is folded need not go down to the new opset."""
    if not static.open_inputs(job.editor.graph):
        static.fold(job.editor)


def _make_static(job: _Job) -> None:
    _fold_sizes(job)
    unknown = [] if static.open_inputs(job.editor.graph) else static.declare(job.editor)
    shapes = job.options.input_shapes
    if shapes and not any(size is None for shape in shapes.values() for size in shape):
        static.require(job.editor, unknown)


def _lower_to_standard(job: _Job) -> None:
    preferred = max(job.editor.opset, standard.preferred_opset(job.editor.graph))
    job.move_to(job.options.opset or preferred)
    standard.lower(job.editor)


def _set_precision(job: _Job) -> None:
    precisions.apply(job.editor, job.options.precision, job.options.keep_full)


def _declare_our_outputs(job: _Job) -> None:
    bodies.declare_outputs(job.editor)


def _attach_bodies(job: _Job) -> None:
    job.limits = bodies.attach(job.editor)


def _declare_fixed_sizes(job: _Job) -> None:
    for value in job.editor.graph.outputs:
        shape = job.editor.shapes.shape(value)
        if shape is None or shape == declared_shape(value):
            continue
        names = value.shape if value.shape and len(value.shape) == len(shape) else shape
        sizes = zip(shape, names, strict=True)
        value.shape = ir.Shape([name if size is None else size for size, name in sizes])


@named_step("open the model")
def open_editor(proto: onnx.ModelProto, input_shapes: InputShapes | None = None) -> Editor:
    """Validates the model, so that what fails later is our own fault."""
    model = loading.to_graph(proto)
    bodies.strip(model)
    try:
        if model.functions:
            InlinePass()(model)
    except Exception as error:  # onnx-ir has no common error type
        cause = summary(error.__cause__ or error)
        raise ModelError(f"the model's functions cannot be inlined: {cause}") from error
    versions = model.opset_imports
    versions.setdefault("", versions.pop("ai.onnx", OLDEST))
    versions.setdefault(DOMAIN, 1)
    validation.check_nodes(model)
    if model.ir_version < 4:  # which listed all constants as inputs
        model.ir_version = 4
        for value in [value for value in model.graph.inputs if value.is_initializer()]:
            model.graph.inputs.remove(value)
    if input_shapes:
        fix_inputs(model.graph, input_shapes)
    return Editor(model, cpu_session.output_types)


@named_step("close the model")
def close_editor(editor: Editor) -> onnx.ModelProto:
    """The editor is of no use afterwards."""
    RemoveUnusedOpsetsPass()(editor.model)
    return skeleton.serialize(editor.model)


def _at_opset(editor: Editor, opset: int) -> Editor:
    model = skeleton.carry_weights(editor.model, lambda: change_opset(editor, opset))
    moved = Editor(model, editor.host)
    moved.sites, moved.changed = editor.sites, True
    return moved


def _require_loadable(model: onnx.ModelProto) -> None:
    """ONNX Runtime would copy the weights several times, so they come in only to refuse it."""
    try:
        coverage.require_loadable(skeleton.with_weights_as_inputs(model))
    except cpu_session.LoadError:
        coverage.require_loadable(model)


def _require_complete(sites: Sequence[Site]) -> None:
    if blocked := [site for site in sites if site.blocking]:
        site, others = blocked[0], len(blocked) - 1
        more = f" ({others} more: see dcnops inspect)" if others else ""
        # The plug-in would run one of our own nodes, blind to a misspelt attribute.
        kind = UsageError if any(s.found.startswith(DOMAIN) for s in blocked) else ModelError
        raise kind(f"cannot convert '{site.name}' ({site.found}): {site.reason}{more}")


def _check_input_order(order: Sequence[str]) -> None:
    maps = sorted(role for role in order if role not in ("x", "weight", "bias"))
    complete = maps in (["offset"], ["mask", "offset"], ["offset_mask"])
    if not (complete and len(set(order)) == len(order) and {"x", "weight"} <= set(order)):
        raise ModelError(
            "the input order must name x, weight, and offset or offset_mask, "
            f"each once, from {', '.join(_ROLES)}; not {order!r}"
        )
