"""Our session beside the stock one, through ONNX Runtime's documented session API."""

import subprocess
import sys
import threading
import warnings
from pathlib import Path

import dcnops
import numpy as np
import onnx
import onnxruntime
import pytest
from dcnops._graph import loading, saving
from dcnops._ort import cpu_session, private
from onnx import helper, numpy_helper
from onnxruntime import InferenceSession as Stock
from onnxruntime import OrtValue, SessionOptions

from ..building import DOMAIN, Graph, assert_close, convert, op_types, our_nodes, run
from ..layers import Attention, Convolution
from ..sessions import kernels

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
FOLDER = "session.model_external_initializers_file_folder_path"
CPU, CUDA, TENSORRT = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt"))


class Case:
    """A standard DeformConv, and a batch norm that folds into its weights."""

    def __init__(self):
        g = Graph()
        x = g.input("x", g.noise(1, 4, 7, 9), ["n", 4, 7, 9])
        y = g.DeformConv(x, g.noise(6, 4, 3, 3), g.Conv(x, g.noise(18, 4, 1, 1)), pads=[1] * 4)
        y = g.BatchNormalization(y, g.noise(6), g.noise(6), g.noise(6), 1 + g.noise(6) ** 2)
        self.model, self.feeds, self.noise = g.model(y), g.feeds, g.noise
        self.weights = {tensor.name: tensor for tensor in self.model.graph.initializer}
        self.expected = run(self.model, self.feeds, plugin=False)

    @property
    def content(self):
        return self.model.SerializeToString()

    def check(self, source=None, options=None, expected=None, ours=1, **arguments):
        """Both sessions give the result, and ours runs our kernel."""
        source, expected = source or self.content, self.expected if expected is None else expected
        for kind in (Stock, dcnops.InferenceSession):
            assert_close(kind(source, options, **arguments).run(None, self.feeds)[0], expected)
        called = kernels(dcnops.InferenceSession, source, self.feeds, options, **arguments)
        assert called["DeformableConv"] == ours

    def move_out(self, name, location="weights.bin"):
        """Declares a tensor external, and returns its content."""
        array = numpy_helper.to_array(tensor := self.weights[name]).copy()
        onnx.external_data_helper.set_external_data(tensor, location, 0, array.nbytes)
        tensor.ClearField("raw_data")
        return array


WEIGHT, SCALE = "constant1", "constant2"


@pytest.fixture
def case():
    return Case()


def needs_plugin():
    """A file with no function bodies."""
    return convert(Case().model, target="plugin").SerializeToString()


@pytest.mark.parametrize("name", [WEIGHT, SCALE])
@pytest.mark.parametrize("method", ["add_initializer", "add_external_initializers"])
def test_weights_from_the_options(case, name, method):
    new = case.noise(*case.weights[name].dims)
    (other := Case()).weights[name].CopyFrom(numpy_helper.from_array(new, name))
    options, value = SessionOptions(), OrtValue.ortvalue_from_numpy(new)
    if method == "add_initializer":
        options.add_initializer(name, value)
    else:
        case.move_out(name)
        options.add_external_initializers([name], [value])
    case.check(options=options, expected=run(other.model, case.feeds))
    assert not dcnops.InferenceSession(case.content, options).get_overridable_initializers()


@pytest.mark.parametrize("converted", [False, True])
def test_a_shared_array_may_change(converted):
    layer = Convolution(g := Graph())
    model = g.model(layer.standard())
    weight, options = layer.arrays["weight"], SessionOptions()
    options.add_initializer("constant0", value := OrtValue.ortvalue_from_numpy(weight))
    content = (convert(model) if converted else model).SerializeToString()
    sessions = [kind(content, options) for kind in (Stock, dcnops.InferenceSession)]
    for _ in range(2):
        weight *= 2
        for session in sessions:
            assert_close(session.run(None, g.feeds)[0], layer.expected())
    assert kernels(dcnops.InferenceSession, content, g.feeds, options)["DCNv2"] == 1
    del value


def test_a_replaced_constant_node_is_left_alone(case):
    tensor, options = case.weights[WEIGHT], SessionOptions()
    case.model.graph.node.insert(0, helper.make_node("Constant", [], [WEIGHT], value=tensor))
    case.model.graph.initializer.remove(tensor)
    options.add_initializer(WEIGHT, value := OrtValue.ortvalue_from_numpy(case.noise(6, 4, 3, 3)))
    with pytest.warns(UserWarning, match=f"runs as it is: the options replace '{WEIGHT}'"):
        case.check(None, options, Stock(case.content, options).run(None, case.feeds)[0], ours=0)
    del value


def test_a_weight_file_in_memory(case):
    content, options = case.move_out(WEIGHT).tobytes(), SessionOptions()
    options.add_external_initializers_from_files_in_memory(
        ["weights.bin"], [content], [len(content)]
    )
    case.check(options=options)


def test_a_folder_of_weights(case, tmp_path):
    (folder := tmp_path / "weights").mkdir()
    case.move_out(WEIGHT).tofile(folder / "weights.bin")
    (options := SessionOptions()).add_session_config_entry(FOLDER, str(folder))
    case.check(options=options)
    (file := tmp_path / "m.onnx").write_bytes(case.content)
    case.noise(6, 4, 3, 3).tofile(tmp_path / "weights.bin")
    with pytest.warns(UserWarning, match="runs as it is: 'weights.bin' is both beside"):
        case.check(file, options, Stock(file, options).run(None, case.feeds)[0], ours=0)


@pytest.mark.parametrize("by_axis", [False, True])
def test_sparse_weights(case, by_axis):
    array = numpy_helper.to_array(tensor := case.weights[WEIGHT])
    indices = np.argwhere(array > 0) if by_axis else np.flatnonzero(array > 0)
    parts = numpy_helper.from_array(array[array > 0], WEIGHT), numpy_helper.from_array(indices)
    case.model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, array.shape))
    case.model.graph.initializer.remove(tensor)
    expected = run(case.model, case.feeds, plugin=False)
    case.check(expected=expected)
    assert_close(run(convert(case.model), case.feeds), expected)
    case.model.graph.sparse_initializer[0].dims[0] = 2
    with pytest.raises(dcnops.ModelError, match=f"sparse tensor '{WEIGHT}' cannot be read"):
        dcnops.convert(case.model)
    case.model.graph.sparse_initializer[0].dims[0] = 2**40
    with pytest.raises(dcnops.ModelError, match="too large to be made dense"):
        dcnops.convert(case.model)


def test_an_overridable_initializer(case):
    case.model.graph.input.append(helper.make_tensor_value_info(WEIGHT, 1, [6, 4, 3, 3]))
    case.feeds[WEIGHT] = case.noise(6, 4, 3, 3)
    case.check(expected=run(case.model, case.feeds, plugin=False))


def state(options):
    fields = {n: getattr(options, n) for n in dir(options) if not n.startswith("_")}
    return {name: value for name, value in fields.items() if not callable(value)}


def test_the_options_are_used_and_left_as_they_were(case, tmp_path, capfd):
    options = SessionOptions()
    options.intra_op_num_threads, options.logid = 1, "mine"
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    options.add_free_dimension_override_by_name("n", 1)
    before = state(options)
    session = dcnops.InferenceSession(case.content, options)
    assert state(options) == state(session.get_session_options()) == before
    assert session.get_inputs()[0].shape == [1, 4, 7, 9]
    assert [Path(session.end_profiling())] == list(tmp_path.iterdir())
    for reused in (options, session.get_session_options()):
        case.check(options=reused)
        with pytest.raises(Exception, match="not a registered function/op"):
            Stock(needs_plugin(), reused)
    assert capfd.readouterr().err == ""


def test_options_taken_from_a_session_that_had_the_plugin(case):
    for _ in range(2):
        first = Stock(needs_plugin(), dcnops.register(SessionOptions()))
        case.check(options=first.get_session_options())
        again = dcnops.register(first.get_session_options())
        case.check(needs_plugin(), dcnops.register(again))


def test_many_threads_share_one_options(case):
    options, results = SessionOptions(), []
    options.intra_op_num_threads = 1

    def work():
        results.append(dcnops.InferenceSession(case.content, options).run(None, case.feeds)[0])

    threads = [threading.Thread(target=work) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert_close(np.array(results), np.array([case.expected] * 4))


@pytest.fixture(scope="module")
def their_library(tmp_path_factory):
    """Claims the domains of mmcv and mmdeploy, and has a Swish in custom.op.xyz."""
    if sys.platform != "linux":
        pytest.skip("a changed library would need a new signature")
    content = Path(dcnops.library_path()).read_bytes()
    content = content.replace(DOMAIN.encode(), b"custom.op.xyz").replace(b"dcnops.", b"theirs.")
    (file := tmp_path_factory.mktemp("theirs") / "libtheirs.so").write_bytes(content)
    return str(file)


@pytest.mark.parametrize("needed", [False, True])
def test_beside_the_library_of_mmcv(their_library, needed):
    layer = Convolution(g := Graph(13))
    y = g.node("MMCVDeformConv2d", layer.inputs("x,offset,weight"), {"padding": [1, 1]}, "mmcv")
    if needed:  # a node that the tool has no reading of
        y = g.node("Sample", [y, g.noise(2, 3, 4, 2)], {}, "custom.op.xyz")
    content = g.model(y).SerializeToString()
    (options := SessionOptions()).register_custom_ops_library(their_library)
    expected = Stock(content, options).run(None, g.feeds)[0]
    for _ in range(2):
        assert kernels(dcnops.InferenceSession, content, g.feeds, options)["DeformableConv"] == 1
    for kind in (dcnops.InferenceSession, Stock):
        assert_close(kind(content, options).run(None, g.feeds)[0], expected)


def test_registering_without_the_foreign_domains(their_library, case):
    options = dcnops.register(SessionOptions(), foreign_domains=False)
    options.register_custom_ops_library(their_library)
    case.check(needs_plugin(), options)


def test_a_node_that_only_its_own_library_reads(their_library):
    layer = Convolution(g := Graph(13))
    settings = {"padding": [1, 1], "novel": 1}
    y = g.node("MMCVDeformConv2d", layer.inputs("x,offset,weight"), settings, "mmcv")
    content = g.model(y).SerializeToString()
    with pytest.raises(dcnops.ModelError, match="novel"):
        dcnops.InferenceSession(content)
    (options := SessionOptions()).register_custom_ops_library(their_library)
    with pytest.warns(UserWarning, match="runs as it is: .*novel") as caught:
        session = dcnops.InferenceSession(content, options)
    assert caught[0].filename == __file__
    assert_close(session.run(None, g.feeds)[0], layer.expected("x,offset,weight"))


def test_a_model_too_large_to_convert(case, monkeypatch):
    monkeypatch.setattr(saving, "MAX_EMBEDDED_BYTES", 100)
    with pytest.warns(UserWarning, match="runs as it is: .* run dcnops convert first"):
        case.check(ours=0)


def test_a_saved_optimized_model_runs_without_the_plugin(case, tmp_path):
    options = SessionOptions()
    options.log_severity_level = 3
    for source in (case.content, convert(case.model).SerializeToString()):
        options.optimized_model_filepath = file = str(tmp_path / "saved.onnx")
        dcnops.InferenceSession(source, options)
        assert len(our_nodes(onnx.load(file))) == 1
        case.check(file)
    options.optimized_model_filepath = file = str(tmp_path / "saved.ort")
    with pytest.warns(UserWarning, match="saved .ort file needs no plug-in"):
        dcnops.InferenceSession(case.content, options)
    case.check(file, ours=0)
    dcnops.InferenceSession(needs_plugin(), options)
    assert_close(dcnops.InferenceSession(file).run(None, case.feeds)[0], case.expected)


def test_what_a_session_tells_and_every_way_to_run_it(case, tmp_path):
    helper.set_model_props(case.model, {"names": "cat"})
    case.model.doc_string, case.model.model_version = "words", 7
    onnx.save(case.model, file := tmp_path / "m.onnx")
    (options := SessionOptions()).intra_op_num_threads = 2

    def facts(session):
        values = [(v.name, v.type, v.shape) for v in session.get_inputs() + session.get_outputs()]
        return values, state(session.get_modelmeta()), session.get_providers(), session._model_path

    session = dcnops.InferenceSession(
        file, options, [CPU], disabled_optimizers=["NchwcTransformer"]
    )
    assert facts(session) == facts(Stock(file, options, [CPU]))
    session.set_providers([CPU])
    name, x = session.get_outputs()[0].name, case.feeds["x"]
    (binding := session.io_binding()).bind_cpu_input("x", x)
    binding.bind_output(name)
    session.run_with_iobinding(binding)
    results, done = binding.copy_outputs_to_cpu(), threading.Event()
    values = session.run_with_ort_values([name], {"x": OrtValue.ortvalue_from_numpy(x)})
    results.append(values[0].numpy())
    session.run_async([name], case.feeds, lambda y, *_: (results.extend(y), done.set()), None)
    assert done.wait(60)
    assert_close(np.array(results), np.array([case.expected] * 3))


@pytest.mark.parametrize("source", ["absent.onnx", b"", b"no model", 3, "truncated"])
def test_onnx_runtimes_own_errors(case, source):
    source = case.content[:-99] if source == "truncated" else source
    with pytest.raises(Exception) as stock:
        Stock(source, enable_fallback=False)
    with pytest.raises(stock.type) as ours:
        dcnops.InferenceSession(source, enable_fallback=False)
    assert str(ours.value) == str(stock.value)


def test_providers_in_place_of_the_options(case):
    with pytest.raises(TypeError, match="incompatible constructor arguments"):
        dcnops.InferenceSession(case.content, ["CPUExecutionProvider"])


def test_our_errors_do_not_read_as_a_providers(capsys):
    model = onnx.load_from_string(needs_plugin())
    our_nodes(model)[0].attribute.append(helper.make_attribute("strids", [1, 1]))
    with pytest.raises(dcnops.ModelError, match="strids"):
        dcnops.InferenceSession(model, dcnops.register(SessionOptions()))
    assert capsys.readouterr().out == ""


def test_accelerate_reaches_earlier_imports_and_subclasses(case):
    class Theirs(Stock):
        pass

    def ours():
        return [
            kernels(kind, case.content, case.feeds)["DeformableConv"] for kind in (Stock, Theirs)
        ]

    with dcnops.accelerate() as first:
        dcnops.accelerate()
        assert ours() == [1, 1] and onnxruntime.InferenceSession is Stock
        case.check(needs_plugin())
        assert kernels(cpu_session.open_session, case.content, case.feeds)["DeformConv"] == 1
        first.undo()
        assert ours() == [0, 0]
    case.check()


@pytest.mark.parametrize("by_elements", [False, True])
def test_a_graph_of_gathers_is_worth_a_look(by_elements):
    model = (g := Graph()).model(Convolution(g).as_gathers(by_elements=by_elements))
    called = kernels(dcnops.InferenceSession, model.SerializeToString(), g.feeds)
    assert called["DCNv2"] == 1


def test_a_plain_model_is_neither_read_nor_given_the_plugin(tmp_path, monkeypatch):
    g = Graph()
    x = g.input("x", g.noise(1))
    size = g.Floor(g.Cast(g.Gather(g.Shape(x), 0), to=1))  # as in a pattern, but not on data
    onnx.save(g.model(g.Clip(g.Add(x, g.noise(9)), size)), file := tmp_path / "m.onnx")
    with dcnops.accelerate():
        monkeypatch.setenv("DCNOPS_PLUGIN", "absent")
        monkeypatch.delattr(loading, "parse")
        assert Stock(file).run(None, g.feeds)[0].shape == (9,)
    with pytest.raises(FileNotFoundError):
        dcnops.accelerate()


@pytest.fixture
def opened_on(monkeypatch):
    """Pretends to have a GPU. Gives the operators that ONNX Runtime is handed in the end."""
    stock, tables, handed = private.stock_session(), cpu_session.kernels, []
    create = stock._create_inference_session

    def open_on(model, provider, has_deform_conv=True, starts=True):
        def pretend(session, providers, *rest):
            create(session, [CPU], *rest)
            session._providers = [provider, CPU] if starts else [CPU]
            registered = dcnops._ort.plugin.entry(session._sess_options, "dcnops.registered")
            handed.append((op_types(onnx.load_from_string(session._model_bytes)), bool(registered)))

        listed = {("", "Conv"): []} | ({("", "DeformConv"): []} if has_deform_conv else {})
        monkeypatch.setattr(cpu_session, "kernels", lambda p: listed if p == CUDA else tables(p))
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [provider, CPU])
        monkeypatch.setattr(stock, "_create_inference_session", pretend)
        dcnops.InferenceSession(model, providers=[(provider, {}), CPU])
        return handed[-1]

    return open_on


@pytest.mark.parametrize("provider", [CUDA, TENSORRT])
def test_a_gpu_keeps_what_it_can_run(opened_on, case, provider):
    attention = (g := Graph()).model(Attention(g).as_grid_sample())
    for model in (case.model, attention, convert(case.model)):
        assert opened_on(model, provider) == (op_types(model), False)


def test_what_a_gpu_cannot_run_is_ours(opened_on, case):
    assert opened_on(case.model, CUDA, has_deform_conv=False)[0]["DeformableConv"] == 1
    assert opened_on(convert(case.model), CUDA, has_deform_conv=False)[1]
    assert opened_on(case.model, CUDA, starts=False)[0]["DeformableConv"] == 1
    layer = Convolution(g := Graph())
    x, offset, weight = layer.inputs("x,offset,weight")
    foreign = g.node("MMCVDeformConv2d", [x, offset, weight], {"padding": [1, 1]}, "mmcv")
    model = g.model(foreign, layer.standard(x, weight, offset), Attention(g).as_grid_sample())
    handed, _ = opened_on(model, CUDA)
    assert [handed[name] for name in ("DeformableConv", "DeformConv", "GridSample")] == [1, 1, 3]


def test_a_gpu_that_is_not_installed_is_no_obstacle(case):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Specified provider")
        case.check(providers=["ROCMExecutionProvider", CPU])


RESIDENT = """
import ctypes, sys, numpy as np, onnxruntime, dcnops
from dcnops import InferenceSession, register
resident = lambda: int(open("/proc/self/statm").read().split()[1])
before, options = resident(), onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
if sys.argv[2] == "ours":
    session = InferenceSession(sys.argv[1], options)
else:
    session = onnxruntime.InferenceSession(sys.argv[1], register(options))
session.run(None, {v.name: np.ones(v.shape, np.float32) for v in session.get_inputs()})
ctypes.CDLL(None).malloc_trim(0)  # the heap's free holes vary with the order of allocation
print(resident() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_session_holds_no_more_than_the_plugin_needs(tmp_path):
    g = Graph()
    x, offset = g.input("x", g.noise(1, 512, 2, 2)), g.input("offset", g.noise(1, 18, 2, 2))
    for _ in range(4):
        x = g.Mul(g.DeformConv(x, g.noise(512, 512, 3, 3), offset, pads=[1] * 4), 0.01)
    onnx.save(model := g.model(x), tmp_path / "a.onnx")
    onnx.save(dcnops.convert(model), tmp_path / "b.onnx")

    def pages(name, kind):
        return int(subprocess.check_output([sys.executable, "-c", RESIDENT, tmp_path / name, kind]))

    assert max(pages("a.onnx", "ours"), pages("b.onnx", "ours")) < 1.25 * pages("b.onnx", "stock")


def test_a_runtime_without_a_private_name_is_named(monkeypatch):
    monkeypatch.delattr(onnxruntime.capi.onnxruntime_pybind11_state, "get_all_opkernel_def")
    with pytest.raises(dcnops.ModelError, match=r"get_all_opkernel_def, which ONNX Runtime 1\."):
        private.kernel_definitions()
