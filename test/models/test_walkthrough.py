"""Runs the walk-through of docs/models.md as it is written."""

import re
import subprocess
from pathlib import Path

import dcnops
import onnx
from support import our_nodes

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "models.md").read_text().partition("## Walk-through")[2]
# The suite runs from the checkout, so no script of this name is installed.
DEFINE_COMMAND = 'dcnops() { python -m dcnops "$@"; }; '


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_walkthrough(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    for step in "".join(blocks("console")).split("$ ")[1:]:
        command, *shown = step.splitlines()
        result = subprocess.run(
            DEFINE_COMMAND + command, shell=True, capture_output=True, text=True
        )
        assert (result.returncode != 0) == ("--no-swap" in command), result.stderr
        printed = " ".join((result.stdout + result.stderr).split())
        for line in shown:  # Three dots stand for text that the page leaves out.
            for part in line.split("..."):
                assert " ".join(part.split()) in printed

    names = {}
    try:
        exec(*blocks("python"), names)
    finally:
        dcnops.accelerate().undo()
    assert names["scores"].shape == (1, 80, 8400)
    assert our_nodes(onnx.load("yolo-fast.onnx")) == {"DCNv2Module": 8}
