"""`convert`: the order in which the rewrites run."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass, RemoveUnusedOpsetsPass

from dcnops import (
    bodies,
    dialects,
    folds,
    loading,
    outline,
    patterns,
    precisions,
    running,
    saving,
    standard,
    support,
    weights,
)
from dcnops.dialects.reading import BORDERS, Hints
from dcnops.errors import ModelError, UsageError, plain, summary, warn
from dcnops.graph.editor import Editor, Site
from dcnops.graph.nodes import DOMAIN, is_ours
from dcnops.graph.query import declared_shape
from dcnops.graph.shapes import InputShapes, fix_inputs
from dcnops.loading import Source
from dcnops.opset import OLDEST, change_opset
from dcnops.standard.convolution import DEFORM_CONV_OPSET

TARGETS = ("dcnops", "plugin", "standard")
_ROLES = ("x", "offset", "mask", "offset_mask", "weight", "bias")


@dataclass
class Conversion:
    model: onnx.ModelProto
    sites: list[Site]
    changed: bool
    limits: list[str] = field(default_factory=list)
    """Where the result will not run."""

    def require_complete(self) -> None:
        if blocked := [site for site in self.sites if site.blocking]:
            site, others = blocked[0], len(blocked) - 1
            more = f" ({others} more: see dcnops inspect)" if others else ""
            # The plug-in would run one of our own nodes, blind to a misspelt attribute.
            kind = UsageError if any(s.found.startswith(DOMAIN) for s in blocked) else ModelError
            raise kind(f"cannot convert '{site.name}' ({site.found}): {site.reason}{more}")

    def check_loading(self, *, for_other_hosts: bool) -> list[str]:
        """Refuses a result that does not load. Returns a warning where that cannot be judged."""
        try:
            support.require_loadable(self.model)
        except (running.MissingRuntime, FileNotFoundError) as error:
            return [f"the result is unchecked: {error}"]
        except ModelError as error:
            missing = support.unsupported(self.model).keys()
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
            for remark in [*left, *(f"assumed {assumption}" for assumption in site.assumptions)]:
                names.setdefault(remark, []).append(site.name)
        return [
            plain(f"'{first}'{f' and {len(more)} more' if more else ''}: {remark}")
            for remark, (first, *more) in names.items()
        ]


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
    """
    conversion = rewrite(
        loading.load(model),
        target=target,
        opset=opset,
        input_shapes=input_shapes,
        input_order=input_order,
        border=border,
        precision=precision,
        keep_full=keep_full,
    )
    conversion.require_complete()
    for remark in conversion.remarks():
        warn(remark)
    for limit in conversion.limits:
        warn(limit, RuntimeWarning)
    with contextlib.suppress(running.MissingRuntime):
        if missing := support.unsupported(conversion.model):
            warn(f"ONNX Runtime lacks {', '.join(missing)}, which the result needs", RuntimeWarning)
    return conversion.model


def has_work(model: onnx.ModelProto) -> bool:
    """Whether the operators of `model`, which may be an outline, make it worth converting."""
    used, opset = outline.operators(model), outline.opsets(model).get("", 0)
    if any(dialects.is_candidate(*operator, opset) for operator in used):
        return True
    worth_a_look = patterns.may_hold_one({op_type for _, op_type in used})
    return worth_a_look and patterns.may_hold_one(outline.data_operators(model))


def converted_source(
    source: bytes | str,
    supplied: weights.Weights = weights.OWN_WEIGHTS,
    *,
    precision: str | None = None,
    keep_full: Sequence[str] = (),
    beside_gpu: bool = False,
    gpu_deform_conv: bool = False,
    with_bodies: bool = False,
) -> bytes | str:
    """What a session hands to ONNX Runtime: the converted bytes, or `source` if that will do.

    Beside a GPU no graph of standard operators is replaced, nor DeformConv if the GPU has it.
    """
    try:
        with reporting_damage():
            model = loading.load(source, supplied)
            editor = open_editor(model)
            hidden = supplied.hide(editor.graph)
            editor = edit(editor, Hints(), fuse=not beside_gpu, spare_standard=gpu_deform_conv)
            supplied.restore(editor, hidden)
    except ModelError as error:
        if (shell := outline.read(source)) is None or support.unsupported(shell):
            raise
        warn(f"the model runs as it is: {error}")  # ONNX Runtime reads more than the tool does
        return source
    conversion = Conversion(model, editor.sites, editor.changed)
    conversion.require_complete()
    precisions.apply(editor, precision, keep_full)
    for remark in conversion.remarks():
        warn(remark)
    if not editor.changed:
        return source
    if with_bodies:
        bodies.attach(editor)
    if not saving.fits_one_file(converted := close_editor(editor)):
        raise ModelError("the model is too large to convert in memory: run dcnops convert first")
    return converted.SerializeToString()


def for_stock_runtime(model: onnx.ModelProto) -> Conversion:
    """The model in the standard operators that the installed ONNX Runtime has."""
    conversion = rewrite(model, target="standard")
    conversion.require_complete()
    needed = any(node.op_type == "DeformConv" for node in loading.nodes(conversion.model))
    if needed and ("", "DeformConv") not in running.cpu_kernels():
        return rewrite(model, target="standard", opset=DEFORM_CONV_OPSET - 1)
    return conversion


def rewrite(
    original: onnx.ModelProto,
    *,
    target: str = "dcnops",
    opset: int | None = None,
    input_shapes: InputShapes | None = None,
    input_order: Sequence[str] | None = None,
    border: str | None = None,
    precision: str | None = None,
    keep_full: Sequence[str] = (),
) -> Conversion:
    """Converts what it can of a loaded model, which it leaves unchanged."""
    _check_options(target, opset, input_order, border)
    precisions.check(precision)
    if target == "standard" and (precision not in (None, "full") or keep_full):
        raise ModelError("standard operators have no precision: choose another target")
    hints = Hints(tuple(input_order) if input_order else None, border)
    with reporting_damage():
        editor = open_editor(original, input_shapes)
        if target == "standard":
            editor = _to_standard(editor, hints, opset)
        else:
            editor = edit(editor, hints)
            if opset or target == "dcnops":
                editor = _at_opset(editor, opset) if opset else _at_opset_of_bodies(editor)
            precisions.apply(editor, precision, keep_full)
            bodies.declare_outputs(editor)
        limits = bodies.attach(editor) if target == "dcnops" else []
        if not (editor.changed or input_shapes or editor.model.functions or bodies.of(original)):
            return Conversion(original, editor.sites, False, limits)
        if input_shapes:
            _declare_outputs(editor)
        model = close_editor(editor)
        return Conversion(model, editor.sites, editor.changed or model != original, limits)


def edit(
    editor: Editor, hints: Hints, *, fuse: bool = True, spare_standard: bool = False
) -> Editor:
    """Makes each deformable layer one node of ours."""
    bodies.reveal_shapes(editor)
    editor = _at_opset(editor, dialects.least_opset(editor))
    dialects.adopt(editor, hints, editor.opset if spare_standard else 0)
    if fuse:
        patterns.fuse(editor)
    folds.fold(editor)
    return editor


def close_editor(editor: Editor) -> onnx.ModelProto:
    RemoveUnusedOpsetsPass()(editor.model)
    return ir.serde.serialize_model(editor.model)


def open_editor(proto: onnx.ModelProto, input_shapes: InputShapes | None = None) -> Editor:
    model = loading.to_graph(proto)
    bodies.strip(model)
    if model.functions:
        InlinePass()(model)
    versions = model.opset_imports
    versions.setdefault("", versions.pop("ai.onnx", OLDEST))
    versions.setdefault(DOMAIN, 1)
    if model.ir_version < 4:  # which listed all constants as inputs
        model.ir_version = 4
        for value in [value for value in model.graph.inputs if value.is_initializer()]:
            model.graph.inputs.remove(value)
    if input_shapes:
        fix_inputs(model.graph, input_shapes)
    return Editor(model)


@contextlib.contextmanager
def reporting_damage() -> Iterator[None]:
    """The rewrites take standard nodes to be well formed. Where one is not, this says so."""
    try:
        yield
    except ModelError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as e:
        cause = f"{type(e).__name__}: {summary(e.__cause__ or e)}"
        raise ModelError(f"the model holds a malformed node or tensor ({cause})") from e


def _check_options(
    target: str, opset: int | None, input_order: Sequence[str] | None, border: str | None
) -> None:
    if target not in TARGETS:
        raise ModelError(f"the target must be one of {', '.join(TARGETS)}, not {target!r}")
    if border not in (None, *BORDERS):
        raise ModelError(f"the border must be one of {', '.join(BORDERS)}, not {border!r}")
    newest = onnx.defs.onnx_opset_version()
    if opset is not None and not OLDEST <= opset <= newest:
        raise ModelError(f"the opset must be from {OLDEST} to {newest}, not {opset}")
    if input_order is not None:
        maps = sorted(role for role in input_order if role not in ("x", "weight", "bias"))
        complete = maps in (["offset"], ["mask", "offset"], ["offset_mask"])
        once = len(set(input_order)) == len(input_order)
        if not (complete and once and {"x", "weight"} <= set(input_order)):
            raise ModelError(
                "the input order must name x, weight, and offset or offset_mask, "
                f"each once, from {', '.join(_ROLES)}; not {input_order!r}"
            )


def _to_standard(editor: Editor, hints: Hints, opset: int | None) -> Editor:
    editor = _at_opset(editor, dialects.least_opset(editor))
    dialects.adopt(editor, hints, standard_opset=opset or editor.opset)
    if any(site.blocking for site in editor.sites):
        return editor
    if (opset or DEFORM_CONV_OPSET) >= DEFORM_CONV_OPSET:
        patterns.fuse_gathers(editor)
    if opset is not None:
        standard.require_opset(editor.graph, opset)
    editor = _at_opset(editor, opset or max(editor.opset, standard.preferred_opset(editor.graph)))
    standard.lower(editor)
    return editor


def _at_opset(editor: Editor, opset: int) -> Editor:
    if opset == editor.opset:
        return editor
    moved = Editor(change_opset(editor, opset))
    moved.sites, moved.changed = editor.sites, True
    return moved


def _at_opset_of_bodies(editor: Editor) -> Editor:
    """A model that cannot get there stays as it is, and needs the plug-in."""
    if editor.opset < OLDEST and any(map(is_ours, editor.graph.all_nodes())):
        twin = Editor(loading.to_graph(ir.serde.serialize_model(editor.model)))
        twin.sites = editor.sites
        with contextlib.suppress(ModelError):
            return _at_opset(twin, OLDEST)
    return editor


def _declare_outputs(editor: Editor) -> None:
    for value in editor.graph.outputs:
        shape = editor.shapes.shape(value)
        if shape is None or shape == declared_shape(value):
            continue
        names = value.shape if value.shape and len(value.shape) == len(shape) else shape
        sizes = zip(shape, names, strict=True)
        value.shape = ir.Shape([name if size is None else size for size, name in sizes])
