"""A swapped layer is an ordinary module: what worked with it before, works after."""

import copy
import functools
import inspect
import pickle
import subprocess
import sys
from unittest.mock import MagicMock

import forks
import pytest
import torch
import torchvision
from dcnops.torch import DCNv2, swap
from routes import kernel_calls
from support import OnPyramid, randomized
from torch import nn
from torch.jit._script import script
from torch.jit._trace import trace
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torchvision.ops import DeformConv2d

SHAPES = [(3, 5), (2, 4)]


@pytest.fixture
def x():
    return torch.randn(2, 16, 10, 14)


@torch.no_grad()
def on_our_kernel(layer, *inputs):
    with kernel_calls() as calls:
        output = layer(*inputs)
    assert len(calls) == 1
    return output


@pytest.mark.parametrize("clone", [copy.copy, nn.Module._replicate_for_data_parallel])
@pytest.mark.parametrize("layer", [forks.MmcvConvV2, forks.AttributeConv])
def test_a_replica_computes_with_its_own_weights(clone, layer, x):
    model = swap(randomized(layer()))
    replica = clone(model)
    replica._parameters = {"weight": model.weight, "bias": nn.Parameter(model.bias + 1)}
    assert_close(on_our_kernel(replica, x), model(x) + 1)


@torch.no_grad()
def test_the_class_stays_and_its_other_instances_keep_their_operator(x):
    swapped, other = swap(DeformConv2d(16, 2, 1)), DeformConv2d(16, 2, 1)
    assert type(swapped) is DeformConv2d and "forward" not in vars(swapped)
    assert [*inspect.signature(swapped.forward).parameters] == ["input", "offset", "mask"]
    with kernel_calls() as calls:
        other(x, x[:, :2])
    assert not calls


def test_a_forward_that_a_library_put_on_the_instance_is_kept(x):
    layer = randomized(forks.TorchvisionConv())
    expected, inner = layer(x), layer.forward
    layer.forward = lambda x: -inner(x)
    assert_close(on_our_kernel(swap(swap(layer)), x), -expected)


class Locating(forks.RfDetrAttention):
    def sample(self, value, shapes, starts, where, logits):
        self.where = where
        return super().sample(value, shapes, starts, where, logits)


@torch.no_grad()
def test_locations_that_leave_the_layer_are_plain_tensors():
    layer, tokens, anchors = randomized(Locating()), torch.randn(1, 23, 16), torch.rand(1, 23, 2, 2)
    layer(*(inputs := (tokens, anchors, tokens, torch.tensor(SHAPES), None)))
    expected = layer.where
    on_our_kernel(swap(layer), *inputs)
    anchors += 1
    assert torch.equal(torch.from_dlpack(layer.where), expected)


class Checkpointed(forks._Conv):
    def forward(self, x, reentrant):
        def inner(x):
            return forks.modulated_deform_conv2d(*self.tensors(x), 2, 1, 1, 1, 2)

        if reentrant:
            return torch.utils.checkpoint.checkpoint(inner, x, use_reentrant=True)
        return checkpoint(inner, x, use_reentrant=False)


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_inside_forward(reentrant, x):
    theirs, ours = swap(randomized(Checkpointed())), DCNv2(16, 8, 3, 2, 1, deform_groups=2)
    ours.load_state_dict(theirs.state_dict())
    theirs(x.requires_grad_(), reentrant).sum().backward()
    ours(x).sum().backward()
    assert_close(*([each.grad for each in layer.parameters()] for layer in (theirs, ours)))
    assert torch.utils.checkpoint.checkpoint is checkpoint


class Steered(nn.Module):
    def __init__(self):
        super().__init__()
        self.offset, self.conv = nn.Conv2d(16, 2, 1), DeformConv2d(16, 4, 1)

    def forward(self, x):
        return self.conv(x, self.offset(x))


class OnListedLevels(nn.Module):
    def forward(self, x):
        planes = x.flatten(2)[..., :23].unflatten(1, (2, 8))
        where = x[:, :5, :2, :12].reshape(2, 5, 2, 2, 3, 2).sigmoid()
        return forks.ms_deform_attn_core_pytorch(planes, None, where, x[:, :5, :2, :6], SHAPES)


def steps_of_export(layer, x, **options):
    program = torch.export.export(layer, (x,), **options)
    return program.module(), [
        node.target for node in program.graph.nodes if node.op != "placeholder"
    ]


def steps_of_torchscript(module):
    module.save_to_buffer()
    return module, [node.kind() for node in module.inlined_graph.nodes()]


def steps_of_fx(layer, _x):
    module = torch.fx.symbolic_trace(nn.Sequential(layer))
    return module, [node.name for node in module.graph.nodes]


TRACERS = {
    "export": steps_of_export,
    "strict export": functools.partial(steps_of_export, strict=True),
    "trace": lambda layer, x: steps_of_torchscript(trace(layer, x)),
    "script": lambda layer, _x: steps_of_torchscript(script(layer)),
    "fx": steps_of_fx,
}


def ms_deform_attn_core_pytorch(value, shapes, where, shares):
    """As fx can trace it."""
    planes, total, start = value.permute(0, 2, 3, 1).flatten(0, 1), 0, 0
    for level, (height, width) in enumerate(shapes):
        image = planes[..., start : start + height * width].unflatten(2, (height, width))
        grid = 2 * where[:, :, :, level].transpose(1, 2).flatten(0, 1) - 1
        samples = nn.functional.grid_sample(image, grid, align_corners=False)
        total = total + samples * shares[:, :, :, level].transpose(1, 2).flatten(0, 1)[:, None]
        start += height * width
    return total.sum(3).reshape(value.shape[0], -1, where.shape[1]).transpose(1, 2)


class ForFx(nn.Module):
    def forward(self, x):
        where = x[:, :5, :2, :12].reshape(2, 5, 2, 2, 3, 2).sigmoid()
        value = x.flatten(1, 2)[:, :23].unflatten(2, (2, 7))
        return ms_deform_attn_core_pytorch(value, SHAPES, where, where[..., 0])


@pytest.mark.parametrize(
    ("layer", "tracer"),
    [
        *[(Steered, tracer) for tracer in TRACERS if tracer != "fx"],
        *[(OnListedLevels, tracer) for tracer in ("export", "strict export", "trace")],
        (ForFx, "fx"),
    ],
)
@torch.no_grad()
def test_a_tracer_records_the_same_steps_as_before(layer, tracer, x):
    """So whatever reads its graph, such as Core ML's converter, takes it as before."""
    model = randomized(layer())
    expected, (_, before) = model(x), TRACERS[tracer](model, x)
    traced, after = TRACERS[tracer](swap(model), x)
    assert after == before
    assert_close(traced(x), expected)
    assert_close(on_our_kernel(model, x), expected)


@pytest.mark.parametrize("layer", [forks.MmcvConvV2, lambda: OnPyramid(forks.RfDetrAttention())])
def test_an_operator_that_cannot_be_exported_gives_way_to_ours(layer, x):
    model = swap(randomized(layer()))
    assert_close(torch.export.export(model, (x,)).module()(x), model(x))


def test_a_double_layer_exports_as_before(x, tmp_path):
    torch.onnx.export(swap(OnListedLevels()), (x.double(),), tmp_path / "m.onnx", dynamo=False)
    assert b"GridSample" in (tmp_path / "m.onnx").read_bytes()


extension = None


class _DCNv2(torch.autograd.Function):
    @staticmethod
    def forward(ctx, input, offset, mask, weight, bias, stride, padding, dilation, groups):
        return extension.forward(input, offset, weight, bias, stride, padding, dilation, mask)


class Extended(forks._Conv):
    def forward(self, x):
        return _DCNv2.apply(*self.tensors(x), self.stride, 1, 1, 2)


def only_off_the_cpu(input, *rest):
    if input.is_cpu:
        raise RuntimeError("not implemented on the CPU")
    return torchvision.ops.deform_conv2d(input, *rest)


@pytest.mark.parametrize(
    ("stride", "forward", "is_called"),
    [(1, only_off_the_cpu, True), (2, None, False), (3, ImportError, False)],
    ids=["built", "placeholder", "missing"],
)
def test_off_the_cpu_the_replaced_operator_is_called_if_it_runs(
    stride, forward, is_called, x, monkeypatch
):
    """The meta device stands for a GPU. Each case has a stride of its own, and so its own probe."""
    monkeypatch.setitem(globals(), "extension", MagicMock(**{"forward.side_effect": forward}))
    layer = Extended()
    layer.stride, layer.conv_offset.stride = stride, stride
    expected, x = on_our_kernel(swap(layer), x), x.to("meta")
    assert layer.to("meta")(x).shape == expected.shape
    assert any(call.args[0] is x for call in extension.forward.call_args_list) == is_called


def test_an_operator_in_an_attribute_is_pickled_while_its_name_is_switched(x):
    class Saving(forks.TorchvisionConv):
        def forward(self, x):
            return pickle.dumps(layer), super().forward(x)

    layer = swap(randomized(forks.AttributeConv()))
    assert_close(on_our_kernel(pickle.loads(swap(Saving())(x)[0]), x), layer(x))


IMPORT = """
import sys, torch, torchvision, torch.nn.modules.module as module
def state():
    hooks = [len(v) for k, v in vars(module).items() if k.startswith("_global") and v is not None]
    return hooks, [*sys.meta_path], torchvision.ops.DeformConv2d.__dict__["forward"]
before, check = state(), torch._check
del torch._check
try:
    import dcnops.torch
except ImportError as error:
    print(error)
torch._check = check
import dcnops.torch
assert state() == before
"""


def test_importing_changes_nothing_and_names_what_pytorch_lacks():
    output = subprocess.check_output([sys.executable, "-c", IMPORT], text=True)
    assert f"needs torch._check, which PyTorch {torch.__version__} lacks" in output
