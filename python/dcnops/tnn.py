"""python -m dcnops.tnn: makes the .tnnproto and .tnnmodel that the TNN adapter runs.

TNN's converter refuses a node that it does not know. So each of ours goes through it as a
LogSoftmax, which has its first input's shape and ignores any others. That first input is a stand-in
of our output's shape, and the others are our own. The converter then keeps the weights and infers
all later shapes. Afterwards, the line becomes ours.
"""

from dcnops import _process

if __name__ == "__main__":
    _process.prepare()

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import click
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass

from dcnops._cli import commands, reports
from dcnops._convert.pipeline import Options, close_editor, open_editor, rewrite
from dcnops._errors import ModelError, named_step, plain
from dcnops._graph import loading, nodes, saving
from dcnops._graph.attribute_text import write_attributes
from dcnops._graph.editor import Editor, Patch
from dcnops._graph.query import (
    attributes,
    declared_shape,
    fed_inputs,
    is_op,
    live_nodes,
    name_of,
    operand,
    operands,
)
from dcnops._graph.shapes import InputShapes, fix_inputs

__all__ = ["convert"]

_SUFFIXES = (".tnnmodel", ".tnnproto")
_OPSET = 13  # the newest that the converter was written for
_HARMLESS = ("allowzero", "num_outputs")  # TNN has no empty tensors, and Split is checked
# The last arguments keep float32, and the layers that compute shapes.
_CONVERTER = """import sys, onnx2tnn
sys.exit(onnx2tnn.convert(sys.argv[1], sys.argv[2], "", "", 0, 0, "") != 0)"""


@dataclass
class _Carried:
    kind: str
    attributes: str
    stand_in: str


def convert(
    model: loading.Source,
    target: str | os.PathLike[str],
    *,
    tnn_build: str | os.PathLike[str],
    input_shapes: InputShapes | None = None,
) -> int:
    """Writes `target`.tnnproto and `target`.tnnmodel, and returns the number of our layers.

    Args:
        model: whatever `dcnops.convert` takes.
        target: the path of either file, or of both without a suffix.
        tnn_build: a build folder of TNN with TNN_ONNX2TNN_ENABLE=ON.
        input_shapes: the sizes that TNN starts with, for dynamic inputs. They stay dynamic.
    """
    stem = Path(target).with_suffix("") if Path(target).suffix in _SUFFIXES else Path(target)
    saving.spare_inputs(loading.input_files(model), *(Path(f"{stem}{s}") for s in _SUFFIXES))
    converter = _find_converter(Path(tnn_build))
    options = Options("plugin", sample_first=False)
    editor = open_editor(rewrite(loading.load(model), options).accept())
    with named_step("respell for TNN"):
        _fold_bounds(editor)
        fix_inputs(editor.graph, input_shapes or {})
        editor = Editor(editor.model, editor.host)
        _respell(editor)
        carried = _carry(editor)
    disguised = close_editor(editor)
    disguised.opset_import.sort(key=lambda entry: entry.domain)  # the converter reads the first
    try:
        with tempfile.TemporaryDirectory(dir=stem.parent) as folder:
            draft = Path(folder, "model.onnx").resolve()
            saving.save(disguised, draft)
            _run(converter, draft)
            proto = draft.with_suffix(".tnnproto")
            proto.write_bytes(_restore(proto.read_bytes().decode(), carried).encode())
            for suffix in _SUFFIXES:
                draft.with_suffix(suffix).replace(f"{stem}{suffix}")
    except OSError as error:
        raise ModelError(f"cannot write {stem}.tnnproto: {error.strerror}") from None
    return len(carried)


def _fold_bounds(editor: Editor) -> None:
    """The converter fails on a Slice whose bounds are computed, as those of `chunk` are."""
    for node in live_nodes(editor.graph):
        for bound in operands(node)[1:] if is_op(node, "Slice") else ():
            source = bound.producer()
            if source and source.graph and (content := editor.shapes.constant(bound)) is not None:
                patch = Patch(editor, str(bound.name))
                patch.commit(bound, patch.op("Constant", value=ir.tensor(content)))


def _respell(editor: Editor) -> None:
    """Spares the converter what it would misread without a word."""
    for node in live_nodes(editor.graph):
        if is_op(node, "Shape") and node.attributes:
            _gather_sizes(editor, node)
    for node in editor.graph:
        _refuse_newer_form(node, editor.opset)
        given = attributes(node)
        node.name = _as_word(node.name)
        for value in (*operands(node), *node.outputs):
            value.name = _as_word(value.name)
        if is_op(node, "Softmax", "LogSoftmax") and editor.opset >= 13:
            node.attributes["axis"] = ir.AttrInt64("axis", given.get("axis", -1))
        elif is_op(node, "Split"):  # its default is 1
            node.attributes["axis"] = ir.AttrInt64("axis", axis := given.get("axis", 0))
            shape = editor.shapes.shape(operands(node)[0])
            if shape and (shape[axis] or 0) % given.get("num_outputs", 1):
                raise ModelError(f"TNN's converter cannot read the uneven Split '{node.name}'")
        elif is_op(node, "Conv", "ConvTranspose"):  # it knows none of their defaults
            kernel = list((editor.shapes.shape(operands(node)[1]) or ())[2:])
            ones = [1] * len(kernel)
            usual = {"kernel_shape": kernel, "strides": ones, "dilations": ones}
            for name, numbers in (usual | {"pads": [0, 0] * len(kernel)}).items():
                node.attributes.setdefault(name, ir.AttrInt64s(name, numbers))
        elif is_op(node, "LayerNormalization"):
            axis = given.get("axis", -1)
            axes = -axis if axis < 0 else len(editor.shapes.shape(operands(node)[0]) or ()) - axis
            node.attributes["reduce_axes_size"] = ir.AttrInt64("reduce_axes_size", axes)
        elif is_op(node, "GridSample"):
            raise ModelError(f"TNN's converter cannot read the GridSample '{node.name}'")
    NameFixPass()(editor.model)


def _gather_sizes(editor: Editor, node: ir.Node) -> None:
    """The converter ignores the `start` and `end` of a Shape."""
    x, given = operands(node)[0], attributes(node)
    if (shape := editor.shapes.shape(x)) is not None:
        axes = range(len(shape))[given.get("start") : given.get("end")]
        patch = Patch(editor, name_of(node))
        patch.commit(node.outputs[0], patch.op("Gather", patch.op("Shape", x), [*axes], axis=0))


def _refuse_newer_form(node: ir.Node, opset: int) -> None:
    """The converter ignores whatever an operator has gained since its time."""
    if node.domain or opset <= _OPSET or not onnx.defs.has(node.op_type, _OPSET):
        return
    old, new = (onnx.defs.get_schema(node.op_type, each) for each in (_OPSET, opset))
    gained = ["axes"] if is_op(node, "Pad") and operand(node, 3) else []
    for name, value in attributes(node).items():
        if name in old.attributes or name not in new.attributes or name in _HARMLESS:
            continue
        default = new.attributes[name].default_value
        usual = ir.serde.deserialize_attribute(default).value if default.type else None
        if value != usual and not (name == "dilations" and set(value) == {1}):
            gained.append(name)
    if gained:
        raise ModelError(
            f"TNN's converter would ignore the {gained[0]} of {node.op_type} '{name_of(node)}': "
            f"export the model at opset {_OPSET}"
        )


def _as_word(name: str | None) -> str | None:
    return name and re.sub(r'[\s,"]', "_", name)


def _carry(editor: Editor) -> dict[str, _Carried]:
    """Disguises our nodes, and returns what they were by their names."""
    for value in fed_inputs(editor.graph):
        if None in (declared_shape(value) or (None,) * (value.shape is None)):
            raise ModelError(f"input '{value.name}' is dynamic: give its sizes with --input-shape")
        if value.dtype == ir.DataType.FLOAT16:
            raise ModelError(f"input '{value.name}' is float16, but the TNN adapter takes float32")
    shapes = {n: editor.shapes.shape(n.outputs[0]) for n in editor.graph if nodes.is_ours(n)}
    carried = {}
    for node, shape in shapes.items():
        if shape is None or None in shape:
            raise ModelError(f"the shape of the output of '{node.name}' cannot be worked out")
        name = editor.fresh_name("dcnops_stand_in")
        written = write_attributes(ir.serde.serialize_node(node))
        carried[str(node.name)] = _Carried(node.op_type, written, name)
        editor.graph.inputs.append(stand_in := ir.val(name, ir.DataType.FLOAT, shape))
        inputs = [stand_in, *operands(node)]
        node.resize_inputs(len(inputs))
        for index, value in enumerate(inputs):
            node.replace_input_with(index, value)
        node.domain, node.op_type = "", "LogSoftmax"
        node.attributes.clear()
    return carried


def _restore(proto: str, carried: dict[str, _Carried]) -> str:
    """Its lines are a header, the inputs, all blobs, the outputs, a count, and then the layers."""
    lines = [line.strip('",').split() for line in proto.splitlines()]
    stand_ins = {layer.stand_in for layer in carried.values()}
    inputs = [entry.split() for entry in " ".join(lines[1]).split(":")]
    lines[1] = [" : ".join(" ".join(entry) for entry in inputs if entry[0] not in stand_ins)]
    lines[2] = [blob for blob in lines[2] if blob not in stand_ins]
    lines[0][1] = str(len(lines[2]))
    for words in lines[5:]:
        if layer := carried.get(words[1]):
            if words[2] == "1":  # the converter dropped them
                raise ModelError(f"all inputs of '{words[1]}' are constant: fold it first")
            count = int(words[2]) - 1
            head = [f"dcnops.{layer.kind}", words[1], str(count), "1"]
            words[:] = [*head, *words[5 : 6 + count], *layer.attributes.split()]
    return "".join(f'"{" ".join(words)} ,"\n' for words in lines)


def _find_converter(build: Path) -> tuple[str, Path]:
    """The Python that TNN built its converter for, and the module's folder."""
    folder, cache = build / "tools/onnx2tnn/onnx-converter", build / "CMakeCache.txt"
    settings = cache.read_text(errors="replace") if cache.is_file() else ""
    python = re.search(r"^PYTHON_EXECUTABLE:\w+=(.+)$", settings, re.MULTILINE)
    if not (python and any(folder.glob("onnx2tnn*.so"))):
        raise ModelError(f"{build} holds no converter: build TNN with -DTNN_ONNX2TNN_ENABLE=ON")
    if not Path(python[1]).is_file():
        raise ModelError(f"TNN's converter was built for {python[1]}, which is gone")
    return python[1], folder


def _run(converter: tuple[str, Path], draft: Path) -> None:
    python, folder = converter
    result = subprocess.run(
        [python, "-E", "-c", _CONVERTER, draft, draft.parent],
        cwd=folder,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode == 0:
        return
    if unknown := re.search(r"op convert failed onnx:(\S+)", result.stderr):
        raise ModelError(f"neither TNN nor dcnops has the operator {unknown[1]}")
    causes = re.sub(r"E/tnn: .*?\[Line \d+\]", "", result.stderr).replace("The input_info", "")
    raise ModelError(f"TNN's converter failed: {' '.join(causes.split())[-400:]}")


@click.command(cls=commands.Command, context_settings=commands.SETTINGS)
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("output", type=click.Path(path_type=Path))
@click.option(
    "--tnn-build",
    envvar="DCNOPS_TNN_BUILD_DIR",
    show_envvar=True,
    required=True,
    metavar="FOLDER",
    help="A build folder of TNN with TNN_ONNX2TNN_ENABLE=ON.",
)
@click.option(
    "--input-shape",
    "input_shapes",
    multiple=True,
    callback=commands.parse_shapes,
    metavar="[NAME=]1,3,640,640",
    help="The sizes that a dynamic input starts with. Repeat it for several inputs.",
)
def _main(model: Path, output: Path, tnn_build: str, input_shapes: InputShapes | None) -> None:
    """Convert the ONNX file MODEL to OUTPUT.tnnproto and OUTPUT.tnnmodel."""
    with reports.printing_warnings():
        count = convert(model, output, tnn_build=tnn_build, input_shapes=input_shapes)
    click.echo(f"wrote the two files of {plain(output)}; layers of dcnops: {count}")


if __name__ == "__main__":
    _main(prog_name="python -m dcnops.tnn")
