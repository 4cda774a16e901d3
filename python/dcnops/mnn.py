"""python -m dcnops.mnn MODEL OUTPUT.mnn: makes a model that the MNN adapter runs.

MNN's converter keeps our ONNX nodes as Extra operators, which nothing can run. This turns them into
Plugin operators. MODEL is an .onnx file, or an .mnn file converted with --allowCustomOp.
"""

from dcnops import _process

if __name__ == "__main__":
    _process.prepare()

import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from dcnops._cli import commands, reports
from dcnops._convert.pipeline import Options, rewrite
from dcnops._errors import ModelError, plain
from dcnops._graph import loading, saving
from dcnops._schema import ROLES

__all__ = ["convert"]

# The numbers of fields and of enum values in MNN's FlatBuffers schema, which only ever grows.
_NET_OPS, _NET_SUBGRAPHS, _SUBGRAPH_OPS = 3, 10, 4
_OP_PARAMETER_KIND, _OP_PARAMETER, _OP_TYPE = 1, 2, 5
_EXTRA_TYPE, _EXTRA_ENGINE, _EXTRA_ATTRIBUTES = 0, 1, 3
_TYPE_EXTRA, _TYPE_PLUGIN = 512, 256
_KIND_EXTRA, _KIND_PLUGIN = 78, 30

# The `mnnconvert` command wraps this same function. It also installs a logging package with pip,
# and sends the options and the machine's id to its makers.
_CONVERTER = "import sys, _tools; _tools.mnnconvert(sys.argv)"


def convert(source: str | Path, target: str | Path) -> int:
    """Writes `target` whole or not at all, and returns the number of Plugin operators made."""
    source, target = Path(source), Path(target)
    if not target.parent.is_dir():
        raise ModelError(f"cannot write {target}: there is no folder {target.parent}")
    is_onnx = source.suffix.lower() == ".onnx"
    inputs = loading.input_files(source) if is_onnx else {source, Path(f"{source}.weight")}
    saving.spare_inputs(inputs, target, Path(f"{target}.weight"))
    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder) / "model.mnn"
            model = bytearray(_from_onnx(source, draft) if is_onnx else source.read_bytes())
            try:
                count = _rewrite(model)
            except struct.error:
                raise ModelError(f"{source} is not an MNN model, or is damaged") from None
            draft.write_bytes(model)
            weights = Path(f"{draft}.weight")  # where the converter puts those of a large model
            if not is_onnx and (given := Path(f"{source}.weight")).exists():
                shutil.copyfile(given, weights)
            if weights.exists():
                weights.replace(f"{target}.weight")
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise ModelError(f"cannot convert {source} to {target}: {error.strerror}") from None
    return count


def _from_onnx(source: Path, draft: Path) -> bytes:
    converted = draft.with_suffix(".onnx").resolve()
    options = Options("plugin", sample_first=False)
    saving.save(rewrite(loading.load(source), options).accept(), converted)
    files = ["--modelFile", str(converted), "--MNNModel", str(draft.resolve())]
    command = [sys.executable, "-c", _CONVERTER, "-f", "ONNX", "--allowCustomOp", *files]
    result = subprocess.run(
        command, cwd=draft.parent, capture_output=True, text=True, errors="replace"
    )
    if "No module named '_tools'" in result.stderr:
        raise ModelError("converting from ONNX needs MNN's converter: pip install MNN")
    if result.returncode != 0 or not draft.exists():
        output = " ".join((result.stdout + result.stderr).split())[-400:]
        raise ModelError(
            f"MNN's converter failed on {source} (status {result.returncode}): {output}"
        )
    return draft.read_bytes()


class _Table:
    """A FlatBuffers table. Reading past the end raises struct.error."""

    def __init__(self, data: bytearray, reference: int) -> None:
        self.data = data
        self.start = self._follow(reference)
        self.vtable = self.start - self._read("i", self.start)

    def _read(self, kind: str, position: int) -> int:
        if position < 0:
            raise struct.error("before the start")
        value: int = struct.unpack_from(f"<{kind}", self.data, position)[0]
        return value

    def _follow(self, reference: int) -> int:
        return reference + self._read("I", reference)

    def offset(self, field: int) -> int:
        """From the table's start, or 0 if the field is absent."""
        entry = 4 + 2 * field
        return self._read("H", self.vtable + entry) if entry < self._read("H", self.vtable) else 0

    def number(self, field: int, kind: str) -> int:
        return self._read(kind, self.start + self.offset(field)) if self.offset(field) else 0

    def set_number(self, field: int, kind: str, value: int) -> None:
        struct.pack_into(f"<{kind}", self.data, self.start + self.offset(field), value)

    def _vector(self, field: int) -> tuple[int, int]:
        """The first element's position, and the count."""
        if not self.offset(field):
            return 0, 0
        start = self._follow(self.start + self.offset(field))
        return start + 4, self._read("I", start)

    def text(self, field: int) -> str:
        start, length = self._vector(field)
        text: bytes = struct.unpack_from(f"{length}s", self.data, start)[0]
        return text.decode(errors="replace")

    def table(self, field: int) -> "_Table":
        return _Table(self.data, self.start + self.offset(field))

    def tables(self, field: int) -> Iterator["_Table"]:
        start, count = self._vector(field)
        return (_Table(self.data, start + 4 * i) for i in range(count))

    def restate(self, name: str, name_field: int, second_field: int) -> None:
        """Leaves two fields, the first with new text. What is new goes to the end of the file."""
        self.data += bytes(-len(self.data) % 4)
        self.set_number(name_field, "I", len(self.data) - self.start - self.offset(name_field))
        self.data += struct.pack(f"<I{len(name) // 4 * 4 + 4}s", len(name), name.encode())
        size = self._read("H", self.vtable + 2)
        vtable = struct.pack("<4H", 8, size, self.offset(name_field), self.offset(second_field))
        self.vtable = len(self.data)
        self.data += vtable
        struct.pack_into("<i", self.data, self.start, self.start - self.vtable)


def _rewrite(model: bytearray) -> int:
    """A Plugin's table is an Extra's without two fields, so no byte of the model has to move."""
    net = _Table(model, 0)
    ops = list(net.tables(_NET_OPS))
    if not ops:
        raise struct.error("no operators")
    ops += [op for graph in net.tables(_NET_SUBGRAPHS) for op in graph.tables(_SUBGRAPH_OPS)]
    count = 0
    for op in ops:
        if (op.number(_OP_TYPE, "i"), op.number(_OP_PARAMETER_KIND, "B")) != (
            _TYPE_EXTRA,
            _KIND_EXTRA,
        ):
            continue
        extra = op.table(_OP_PARAMETER)
        kind = extra.text(_EXTRA_TYPE)
        if extra.text(_EXTRA_ENGINE) != "ONNX":
            continue
        if kind not in ROLES:
            raise ModelError(
                f"neither MNN nor dcnops runs the operator {kind}; if it is a deformable one, "
                "give this command the ONNX model"
            )
        if not any(extra.tables(_EXTRA_ATTRIBUTES)):  # MNN would follow a null pointer.
            raise ModelError(f"{kind} has no attributes; MNN's converter gives each node one")
        extra.restate(f"dcnops.{kind}", _EXTRA_TYPE, _EXTRA_ATTRIBUTES)
        op.set_number(_OP_TYPE, "i", _TYPE_PLUGIN)
        op.set_number(_OP_PARAMETER_KIND, "B", _KIND_PLUGIN)
        count += 1
    return count


@click.command(cls=commands.Command, context_settings=commands.SETTINGS)
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("output", type=click.Path(path_type=Path))
def _main(model: Path, output: Path) -> None:
    """Convert MODEL, an .onnx file or an .mnn file made with --allowCustomOp, to OUTPUT."""
    with reports.printing_warnings():
        count = convert(model, output)
    click.echo(f"wrote {plain(output)}; Plugin operators made: {count}")


if __name__ == "__main__":
    _main(prog_name="python -m dcnops.mnn")
