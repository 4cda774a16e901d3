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
from pathlib import Path

import click

from dcnops._cli import commands, reports
from dcnops._convert.pipeline import Options, rewrite
from dcnops._errors import ModelError, plain
from dcnops._graph import loading, saving
from dcnops._mnn.formats import drop_conversions
from dcnops._mnn.plugins import make_plugins
from dcnops._mnn.table import Table

__all__ = ["convert"]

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
                count = make_plugins(net := Table(model, 0))
                drop_conversions(net)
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
