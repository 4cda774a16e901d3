"""The stand-ins for compiled extensions, called as their projects call them."""

import importlib.metadata
import importlib.util
import sys

import pytest
import torch
import torchvision
from dcnops.torch import DCNv4, dcn_v3, dcn_v4, deformable_attention, provide_extensions
from torch.testing import assert_close

NAMES = ("_ext", "DCNv3", "DCNv4", "MultiScaleDeformableAttention", "pkg_resources")
# The kernel, stride, padding and dilation as (h, w); then groups, their channels and offset_scale.
GROUPED = (3, 3, 2, 1, 1, 0, 1, 2, 2, 4, 0.5)
OPTIONS = dict(
    kernel_size=3, stride=(2, 1), padding=(1, 0), dilation=(1, 2), groups=2, offset_scale=0.5
)
LEVELS = torch.tensor([(3, 5), (2, 4)]), torch.tensor([0, 15])


@pytest.fixture(autouse=True)
def _provided(monkeypatch):
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path])
    provide_extensions()
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in NAMES]:
        del sys.modules[name]


def tensors(*shapes):
    return [torch.rand(shape, requires_grad=True) for shape in shapes]


def check(expected, inputs, forward, backward):
    """`backward` takes the output's gradient. Like an autograd function's, both run without any."""
    gradient = torch.randn_like(expected)
    with torch.no_grad():
        assert_close(forward(), expected)
        gradients = backward(gradient)
    assert_close(gradients, torch.autograd.grad(expected, inputs, gradient))


def test_dcn_v2():
    import _ext

    inputs = tensors((2, 4, 7, 9), (2, 24, 4, 7), (2, 12, 4, 7), (5, 4, 3, 2), (5,))
    x, offset, mask, weight, bias = inputs
    first, settings = (x, weight, bias, offset, mask), (3, 2, 2, 1, 1, 0, 1, 2, 2)
    check(
        torchvision.ops.deform_conv2d(x, offset, weight, bias, (2, 1), (1, 0), (1, 2), mask),
        inputs,
        lambda: _ext.dcn_v2_forward(*first, *settings),
        lambda gradient: _ext.dcn_v2_backward(*first, gradient, *settings),
    )
    with pytest.raises(NotImplementedError, match="pooling"):
        _ext.dcn_v2_psroi_pooling_forward(x)


@pytest.mark.parametrize("remove_center", [(), (1,)], ids=["version 1.0", "version 1.1"])
def test_dcn_v3(remove_center):
    import DCNv3
    import pkg_resources

    assert float(pkg_resources.get_distribution("DCNv3").version) > 1
    points = 2 * (9 - len(remove_center))
    inputs = tensors((2, 7, 9, 8), (2, 4, 5, 2 * points), (2, 4, 5, points))
    check(
        dcn_v3(*inputs, **OPTIONS, remove_center=bool(remove_center)),
        inputs,
        lambda: DCNv3.dcnv3_forward(*inputs, *GROUPED, 256, *remove_center),
        lambda gradient: DCNv3.dcnv3_backward(*inputs, *GROUPED, gradient, 256, *remove_center),
    )


def test_other_libraries_do_not_meet_a_stand_in_for_pkg_resources():
    def is_importable():
        return importlib.util.find_spec("pkg_resources") is not None

    is_installed = is_importable()
    import pkg_resources  # isort: split

    import DCNv3  # noqa: F401

    assert pkg_resources.get_distribution("DCNv3").version == importlib.metadata.version("DCNv3")
    assert is_importable() == is_installed


def test_dcn_v4():
    from DCNv4 import ext
    from DCNv4.functions import DCNv4Function

    inputs = tensors((2, 7, 9, 8), (2, 4, 5, 48))
    expected = dcn_v4(*inputs, **OPTIONS, remove_center=True)
    assert_close(DCNv4Function.apply(*inputs, *GROUPED, 256, 1), expected)
    check(
        expected,
        inputs,
        lambda: ext.dcnv4_forward(*inputs, *GROUPED, 256, 1, 8, 64, False),
        lambda gradient: ext.dcnv4_backward(*inputs, *GROUPED, 256, gradient, 1, 1, 64, False),
    )


def test_flash_attention():
    from DCNv4 import ext

    value, rows = inputs = tensors((2, 23, 2, 4), (2, 5, 2, 18))
    where, first = rows[..., :12].unflatten(3, (6, 2)), (value, *LEVELS, rows)
    check(
        deformable_attention(value, *LEVELS, where, rows[..., 12:], softmax=True),
        inputs,
        lambda: ext.flash_deform_attn_forward(*first, 64, 3, 8, 64),
        lambda gradient: ext.flash_deform_attn_backward(*first, gradient, 64, 3, 1, 64),
    )


def test_attention():
    import MultiScaleDeformableAttention as extension

    value, *rest = inputs = tensors((2, 23, 2, 4), (2, 5, 2, 2, 3, 2), (2, 5, 2, 2, 3))
    check(
        deformable_attention(value, *LEVELS, *rest),
        inputs,
        lambda: extension.ms_deform_attn_forward(value, *LEVELS, *rest, 64),
        lambda gradient: extension.ms_deform_attn_backward(value, *LEVELS, *rest, gradient, 64),
    )


@pytest.fixture
def install(tmp_path, monkeypatch):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.syspath_prepend(tmp_path)

    return write


@pytest.mark.parametrize("name", NAMES[:4])
def test_an_installed_extension_is_not_shadowed(name, install):
    install({f"{name}.py": "real = True"})
    assert importlib.import_module(name).real


def test_a_folder_of_the_name_is_no_extension(install):
    install({"DCNv4/README.md": "The project's clone."})
    from DCNv4.modules.dcnv4 import DCNv4 as layer

    assert layer is DCNv4


@pytest.mark.parametrize("built", [False, True])
def test_dcn_v4_s_own_python_code_is_used(built, install):
    files = {
        "DCNv4/__init__.py": "from .functions import flash_deform_attn_func\nfrom . import ext",
        "DCNv4/functions/__init__.py": "real = True",
        "DCNv4/functions/flash_deform_attn_func.py": "needs_gpu = True",
    }
    install(files | ({"DCNv4/ext.py": ""} if built else {}))
    package = importlib.import_module("DCNv4")
    assert package.functions.real
    assert hasattr(package.flash_deform_attn_func, "needs_gpu") == built
    assert hasattr(package.ext, "dcnv4_forward") != built


def test_a_second_call_changes_nothing():
    finders = [*sys.meta_path]
    provide_extensions()
    assert sys.meta_path == finders
