"""Which calls run on our kernels, and that they give what PyTorch's own operations give."""

import copy
import logging
import os
import pickle
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import forks
import pytest
import torch
import torchvision
from dcnops._native import packing
from dcnops._native.library import library
from dcnops.torch import (
    DCNv1,
    DCNv2,
    DCNv3,
    DCNv4,
    DeformableAttention,
    Swish,
    _native,
    dcn_v3,
    deform_conv2d,
    deformable_attention,
    deformable_attention_from_offsets,
    swap,
    swish,
)
from routes import kernel_calls
from support import ChannelsLast, OnPyramid, randomized
from torch.jit._trace import trace
from torch.testing import assert_close

LAYERS = {
    "DCNv1": lambda: DCNv1(16, 8, (3, 1), (2, 1), (2, 0), (2, 1)),
    "DCNv2": lambda: DCNv2(16, 8, 3, 2, 1, groups=2, deform_groups=4),
    "depthwise": lambda: DCNv2(16, 16, 3, padding=1, groups=16),
    "DCNv3": lambda: ChannelsLast(DCNv3(16, group=2, offset_scale=1.5, remove_center=True)),
    "DCNv4": lambda: ChannelsLast(DCNv4(16, group=2, pad=2, dilation=2)),
    "attention": lambda: OnPyramid(DeformableAttention(16, 2, 4, 3)),
    "Swish": lambda: torch.nn.Sequential(torch.nn.Conv2d(16, 4, 1), Swish(1.5)),
    "swapped torchvision": lambda: swap(forks.TorchvisionConv()),
    "swapped DyHead": lambda: swap(forks.DyHeadConv()),
    "swapped RF-DETR": lambda: swap(OnPyramid(forks.RfDetrAttention())),
}


@pytest.fixture(params=LAYERS)
def layer(request):
    return randomized(LAYERS[request.param]())


@pytest.fixture
def x():
    return torch.randn(2, 16, 10, 14)


@pytest.fixture
def c_calls(monkeypatch):
    """Each dcnops_call that the C library gets."""
    seen, run = [], library().dcnops_run
    monkeypatch.setattr(library(), "dcnops_run", lambda *a: seen.append(a[1]) or run(*a))
    return seen


def natively(function, *inputs, mode=torch.no_grad):
    with mode(), kernel_calls() as calls:
        output = function(*inputs)
    assert len(calls) == 1
    return output


def in_pytorch(function, *inputs):
    with kernel_calls() as calls:
        output = function(*inputs)
    assert not calls
    return output.detach()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.half, 5e-3), (torch.bfloat16, 4e-2)]
)
def test_both_routes_agree(layer, x, dtype, tolerance, layout):
    layer, x = layer.to(dtype, memory_format=layout), x.to(dtype, memory_format=layout)
    assert_close(natively(layer, x), in_pytorch(layer, x), atol=tolerance, rtol=tolerance)


def test_inference_mode_copies_and_frozen_weights(layer, x):
    expected = natively(layer, x)
    with torch.inference_mode():
        twins = copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))
    for twin in twins:
        assert torch.equal(natively(twin, x, mode=torch.inference_mode), expected)
    assert torch.equal(natively(layer.requires_grad_(False), x, mode=torch.enable_grad), expected)


@pytest.mark.parametrize("name", [name for name in LAYERS if "RF-DETR" not in name])
def test_an_empty_batch(name, x):
    layer = LAYERS[name]()
    assert natively(layer, x[:0]).shape == (0, *layer(x).shape[1:])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.half])
def test_autocast(layer, x, dtype):
    with torch.autocast("cpu", dtype, cache_enabled=False):
        assert_close(natively(layer, x), in_pytorch(layer, x), atol=4e-2, rtol=4e-2)


def conv_tensors(channels=8, size=6):
    shapes = [(channels, size, size), (18, size - 2, size - 2), (9, size - 2, size - 2)]
    x, offset, mask = (torch.randn(2, *shape) for shape in shapes)
    return [x, offset, torch.randn(4, channels, 3, 3), torch.randn(4), 1, 0, 1, mask]


@pytest.mark.parametrize(
    "form",
    [
        lambda t: t.transpose(0, -1).contiguous().transpose(0, -1),
        lambda t: t.repeat_interleave(2, -1)[..., ::2],
        lambda t: t[..., :1].expand_as(t),
        lambda t: t[:1].expand_as(t),
        lambda t: torch.complex(t, t).conj().imag,  # Its sign is a flag, and not in its memory.
        torch.Tensor.half,
    ],
)
@pytest.mark.parametrize(
    "index", [0, 1, 2, 3, 7], ids=["input", "offset", "weight", "bias", "mask"]
)
def test_any_strides_and_a_type_for_each_tensor(index, form):
    arguments = conv_tensors()
    arguments[index] = form(arguments[index])
    wide = [a.float() if isinstance(a, torch.Tensor) else a for a in arguments]
    expected = torchvision.ops.deform_conv2d(*wide).to(arguments[0].dtype)
    tolerance = {} if index == 0 and form is torch.Tensor.half else {"atol": 1e-4, "rtol": 1e-4}
    assert_close(natively(deform_conv2d, *arguments), expected, **tolerance)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("dtype", [torch.float32, torch.half])
def test_no_tensor_is_copied(layout, dtype, c_calls):
    x, offset, weight, _, *_, mask = conv_tensors()
    x, both = (t.to(dtype, memory_format=layout) for t in (x, torch.cat([offset, mask], 1)))
    offset, mask = both.split([18, 9], 1)
    y = deform_conv2d(x, offset, weight.to(dtype, memory_format=layout), mask=mask)
    (call,) = c_calls
    addresses = [
        tensor.contents.data for tensor in (call.input, call.offset, call.mask, call.output)
    ]
    assert addresses == [tensor.data_ptr() for tensor in (x, offset, mask, y)]
    assert y.is_contiguous(memory_format=layout)


def test_the_output_is_contiguous_as_torchvision_s_unless_the_model_was_converted():
    arguments = conv_tensors()
    arguments[0] = arguments[0].contiguous(memory_format=torch.channels_last)
    assert natively(deform_conv2d, *arguments).is_contiguous()
    assert natively(swish, torch.randn(3, 4).T).is_contiguous()


def test_a_call_takes_no_memory_but_its_output_and_workspace():
    arguments = conv_tensors(64, 66)
    deform_conv2d(*arguments)
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        y = deform_conv2d(*arguments)
        workspace = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert sum(max(event.self_cpu_memory_usage, 0) for event in profile.events()) == y.nbytes
    assert 0 < workspace < arguments[0][0].nbytes + 2**20 + 0.6 * 2**20 * torch.get_num_threads()


def step(layer):
    layer(torch.ones(1, 16, 5, 5)).sum().backward()
    torch.optim.SGD(layer.parameters(), 0.1).step()


CHANGES = {
    "load_state_dict": lambda layer: layer.load_state_dict(
        randomized(DCNv2(16, 8, 3)).state_dict()
    ),
    "optimiser step": step,
    "data.mul_": lambda layer: layer.weight.data.mul_(-1),
    "one element": lambda layer: layer.weight.detach().numpy().__setitem__((7, 15, 2, 2), 9),
    "two rows exchanged": lambda layer: layer.weight.data.copy_(layer.weight.data.flip(0)),
    "other strides": lambda layer: setattr(layer.weight, "data", layer.weight.data.transpose(2, 3)),
    "bias": lambda layer: layer.bias.data.add_(1),
    "no bias": lambda layer: setattr(layer, "bias", None),
}


@pytest.mark.parametrize("change", CHANGES)
def test_weights_are_packed_once_and_never_stale(change, x, monkeypatch):
    packs, pack = [], packing._pack
    monkeypatch.setattr(packing, "_pack", lambda *values: packs.append(1) or pack(*values))
    layer = randomized(DCNv2(16, 8, 3))
    before = natively(layer, x)
    natively(layer, x[:1, :, 1:])
    assert len(packs) == 1
    CHANGES[change](layer)
    assert not torch.allclose(natively(layer, x), before, atol=1e-3)
    assert_close(natively(layer, x), in_pytorch(layer, x), atol=1e-4, rtol=1e-4)
    assert len(packs) == 2


def test_packed_weights_go_with_their_tensor():
    arguments = conv_tensors()
    deform_conv2d(*arguments)
    key = id(arguments[2].untyped_storage())
    assert key in packing._cache
    del arguments
    assert key not in packing._cache


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("has_parallel_for", [True, False], ids=["PyTorch's threads", "our pool"])
def test_threads_follow_pytorch_and_keep_the_bits(
    has_parallel_for, set_threads, c_calls, monkeypatch
):
    if not has_parallel_for:
        monkeypatch.setattr(_native, "_parallel_for", lambda: None)
    elif not _native._parallel_for():
        pytest.skip("this PyTorch has no torch_parallel_for")
    arguments = conv_tensors(32, 40)
    results = [set_threads(count) or deform_conv2d(*arguments) for count in (1, 3, 2)]
    assert [call.threads.contents.tasks if call.threads else 1 for call in c_calls] == [1, 3, 2]
    assert all(torch.equal(result, results[0]) for result in results)


def test_one_layer_serves_many_threads(x):
    layer, start = swap(randomized(forks.TorchvisionConv())), threading.Barrier(4, timeout=60)
    expected = in_pytorch(layer, x)

    def work(_):
        start.wait()
        for _ in range(20):
            assert_close(natively(layer, x), expected, atol=2e-5, rtol=2e-5)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda x: swish(x.requires_grad_()), "a gradient is needed"),
        (lambda x: swish(x.double()).float(), "torch.float64"),
        (lambda x: swish(x.as_subclass(Subclass)).as_subclass(torch.Tensor), "a Subclass"),
        (lambda x: swish(x.to("meta")).new_zeros((), device="cpu") + x * x.sigmoid(), "on meta"),
        (lambda x: torch.vmap(swish)(x), "vmap"),
        (lambda x: torch.func.jvp(swish, (x,), (x,))[0], "jvp"),
        (lambda x: trace(swish, x + 1, check_trace=False)(x), "exported"),
        (lambda x: torch.export.export(Swish(), (x + 1,)).module()(x), "exported"),
    ],
)
def test_a_fallback_is_logged_with_its_reason(call, reason, caplog):
    x = torch.randn(3, 4)
    with caplog.at_level(logging.INFO, "dcnops.torch"):
        y = call(x)
    assert_close(y, x * x.sigmoid())
    assert reason in caplog.text


def test_a_native_call_logs_nothing_and_shows_in_the_profiler(caplog):
    with caplog.at_level(logging.INFO, "dcnops.torch"), torch.profiler.profile() as profile:
        deform_conv2d(*conv_tensors())
    assert "dcnops::deform_conv2d" in {event.name for event in profile.events()}
    assert not caplog.records


def test_a_call_beyond_the_library_s_limits_falls_back(caplog):
    x, offset = torch.randn(1, 1, 1, 4), torch.zeros(1, 1, 1, 2)
    with caplog.at_level(logging.INFO, "dcnops.torch"):
        assert_close(dcn_v3(x, offset, offset[..., :1] + 1, kernel_size=1, stride=2**24), x)
    assert "stride" in caplog.text


@pytest.mark.parametrize("route", [natively, in_pytorch])
@pytest.mark.parametrize("split", [False, True], ids=["[N,Q,M,S,2]", "[N,Q,M,L,P,2]"])
@pytest.mark.parametrize("shape", [(2, 5, 2, 2), (1, 5, 1, 2), (1, 5, 2, 4), (2, 5, 1, 4)], ids=str)
def test_attention_from_offsets(shape, split, route):
    levels, counts = torch.tensor([(3, 5), (2, 4)]), torch.tensor([3, 3] if split else [2, 4])
    value, references = torch.randn(2, 23, 2, 4, requires_grad=True), torch.rand(shape)
    offsets, logits = torch.randn(2, 5, 2, 6, 2), torch.randn(2, 5, 2, 6)
    anchors = references.expand(2, 5, 2, -1).repeat_interleave(counts, 2).unsqueeze(2)
    units = 1 / levels.flip(1) if shape[3] == 2 else 0.75 / counts.unsqueeze(1)
    steps = (
        offsets * units.repeat_interleave(counts, 0) * (anchors[..., 2:] if shape[3] == 4 else 1)
    )
    options = {"points": counts.tolist(), "softmax": True}
    expected = deformable_attention(
        value, levels, None, anchors[..., :2] + steps, logits, **options
    )

    if split:
        offsets, logits = offsets.unflatten(3, (2, 3)), logits.unflatten(3, (2, 3))
        del options["points"]
    tensors = value, levels, None, offsets, logits, references
    actual = route(lambda: deformable_attention_from_offsets(*tensors, **options, box_scale=0.75))
    assert_close(actual, expected)


def test_each_layer_passes_on_its_precision(x):
    model = torch.nn.ModuleList(
        [DCNv2(16, 8, 3, precision="bits16"), forks.MmcvConvV2(), forks.AttributeConv()]
    )

    def precisions():
        with torch.no_grad(), kernel_calls() as calls:
            for layer in model:
                layer(x)
        return [arguments[-2] for _, arguments in calls]

    swap(model)
    assert precisions() == ["bits16", "full", "full"]
    swap(model, precision="bits8")
    swap(model[1], precision="full")
    model = swap(pickle.loads(pickle.dumps(model)))
    assert precisions() == ["bits8", "full", "bits8"]
    with pytest.raises(ValueError, match="one of full, bits16, bits8"):
        swap(model, precision="8")


@pytest.mark.exhaustive
def test_a_checkout_without_the_library_still_computes():
    code = "import torch, dcnops.torch as d; print(float(d.swish(torch.zeros(()))))"
    environment = {key: value for key, value in os.environ.items() if key != "DCNOPS_LIBRARY"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"0.0\n"
