"""The export's comparison with PyTorch, on files that are spoilt after pnnx has written them."""

import re
from concurrent.futures import ThreadPoolExecutor

import dcnops.torch as dcn
import pytest
import torch
from dcnops.torch import ncnn
from test_pnnx import Model, image
from torch import nn


def spoil(monkeypatch, pattern, replacement):
    convert = ncnn.convert

    def convert_wrongly(folder, *arguments):
        convert(folder, *arguments)
        param = folder / "model.ncnn.param"
        text, count = re.subn(pattern, replacement, param.read_text())
        assert count == 1
        param.write_text(text)

    monkeypatch.setattr(ncnn, "convert", convert_wrongly)


def refusal(model, inputs, stem, **options):
    """The layer that the error blames. Files from an earlier export must stay as they are."""
    earlier = {stem.with_suffix(suffix): "earlier" for suffix in (".param", ".bin")}
    for file, text in earlier.items():
        file.write_text(text)
    with pytest.raises(RuntimeError, match="ncnn differs from PyTorch") as error:
        ncnn.export(model, inputs, stem, other_inputs=inputs, **options)
    assert {file: file.read_text() for file in stem.parent.iterdir()} == earlier
    summary, layer = str(error.value).splitlines()[:2]
    assert re.search(r"first at blob (\w+)", summary)[1] in layer.split()[4:]
    return layer.split()[0]


def chain():
    def forward(m, x):
        x = m.v3(m.conv(x).softmax(1).permute(0, 2, 3, 1))
        value, rows = x.reshape(1, 120, 2, 4), x.reshape(1, 40, 2, 12)
        where = rows[..., :8].reshape(1, 40, 2, 4, 2).sigmoid()
        return m.last(dcn.deformable_attention(value, [(12, 10)], None, where, rows[..., 8:]))

    conv = dcn.DCNv2(4, 8, 3, padding=1, groups=2)
    return Model(forward, conv=conv, v3=dcn.DCNv3(8, group=2), last=nn.Linear(8, 3))


@pytest.mark.parametrize(
    ("layer", "pattern", "replacement"),
    [
        ("Softmax", r"(Softmax .*) 0=0", r"\1 0=1"),
        ("dcnops.DeformConv", r"(dcnops_0 3 1) (\w+) (\w+)", r"\1 \3 \2"),
        ("dcnops.DCNv3", r"19=1\.0+e\+00", "19=1.5"),
        ("dcnops.DeformableAttention", r"=4,12,10,", "=4,10,12,"),
    ],
)
def test_the_first_blob_that_differs_is_named(layer, pattern, replacement, stem, monkeypatch):
    spoil(monkeypatch, pattern, replacement)
    assert refusal(chain(), [image(4)], stem) == layer


def test_an_example_of_zeros_hides_no_fault(stem, monkeypatch):
    spoil(monkeypatch, r"(Softmax .*) 0=1", r"\1 0=2")
    assert refusal(Model(lambda _, x: x.softmax(2)), [torch.zeros(1, 3, 5, 5)], stem) == "Softmax"


def test_a_branch_that_the_trace_fixes_is_refused(stem):
    model = Model(lambda _, x: x.sigmoid() if x.any() else x.relu())
    assert refusal(model, [torch.zeros(1, 3, 5, 5)], stem) == "ReLU"


def test_weights_that_overflow_float16_are_refused(stem):
    model = nn.Conv2d(3, 4, 1).eval()
    nn.init.constant_(model.weight, 1e5)
    assert refusal(model, [image(3)], stem, fp16=True) == "Convolution"


def test_another_thread_gets_its_own_answer_during_an_export(stem):
    other, x = Model(lambda m, x: m.conv(x), conv=dcn.DCNv2(3, 2, 3)), image(3)
    expected, answers = other(x), []

    def forward(m, x):
        answers.append(pool.submit(run_other).result())
        return m.conv(x)

    def run_other():
        return other(x)

    with ThreadPoolExecutor(1) as pool:
        ncnn.export(Model(forward, conv=dcn.DCNv2(3, 4, 3)), [x], stem)
    assert answers
    for answer in answers:
        torch.testing.assert_close(answer, expected)
