import onnx
import pytest
from click.testing import CliRunner
from dcnops._cli.commands import main

from .building import Graph
from .layers import Convolution


@pytest.fixture
def command():
    """Runs `dcnops ARGUMENTS`. An exception that escapes the command fails the test."""
    return lambda *arguments: CliRunner().invoke(
        main, [*map(str, arguments)], catch_exceptions=False
    )


@pytest.fixture
def foreign():
    """A graph and its model, which stock ONNX Runtime cannot load."""
    layer = Convolution(g := Graph(13))
    inputs = layer.inputs("x,offset,mask,weight,bias")
    y = g.node("MMCVModulatedDeformConv2d", inputs, {"padding": [1, 1]}, "mmcv")
    return layer, g.model(g.Relu(y))


@pytest.fixture
def path(tmp_path, foreign):
    onnx.save(foreign[1], file := tmp_path / "mein Modell 模型.onnx")
    return file
