"""The ways in which a user's model reaches ONNX Runtime through us."""

import json
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import dcnops
from tool.building import op_types, our_nodes

from .reference import run
from .subject import open_session, pick, session_options

OPSETS = range(11, 24)


@dataclass
class _StaticFiles:
    """Runs as a session does. `dynamic` takes what has no static file: empty inputs, and sizes
    that a branch or an input with a default decides."""

    model: object
    route: "Route"
    dynamic: object

    def run(self, names, feeds):
        defaults = {tensor.name for tensor in self.model.graph.initializer}
        shapes = {name: array.shape for name, array in feeds.items() if name not in defaults}
        if not (shapes and all(map(all, shapes.values()))):
            return self.dynamic.run(names, feeds)
        options = {"target": "standard", "opset": self.route.opset, "input_shapes": shapes}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the dynamic file has given them
                result = dcnops.convert(self.model, **options)
        except dcnops.ModelError:
            if op_types(self.model)["If"] or defaults & {v.name for v in self.model.graph.input}:
                return self.dynamic.run(names, feeds)
            raise
        assert not op_types(result).keys() & {"Shape", "Range", "ConstantOfShape"}
        return open_session(result, session_options(self.route.optimise)).run(names, feeds)


@dataclass
class Route:
    name: str
    """session, file, plugin, standard, or lowered: to the plug-in's nodes, and then standard."""
    opset: int | None
    optimise: bool
    is_static: bool = False
    """Whether each trial gets a file of its own sizes."""

    @classmethod
    def draw(cls, random, changes_opset):
        if changes_opset:
            name = pick(random, "file", "plugin", "standard")
        else:
            name = pick(random, *["session", "file", "file"] * 3, "lowered", "lowered", "standard")
        has_opset = name != "session" and random.random() < (0.85 if changes_opset else 0.25)
        opset, optimise = pick(random, *OPSETS) if has_opset else None, random.random() < 0.25
        if changes_opset or name not in ("standard", "lowered"):
            return cls(name, opset, optimise)
        own = random.spawn(1)[0]  # so that a seed's graph does not depend on these
        return cls(name, opset or pick(own, None, 11, 12, 13, 16), optimise, own.random() < 0.4)

    def __str__(self):
        remarks = " optimised" * self.optimise + " static" * self.is_static
        return self.name + f" opset={self.opset}" * bool(self.opset) + remarks

    def open(self, model, feeds):
        """A function that opens each host's session, and the types of our nodes if they show."""
        if self.name == "session":
            return self._session(model, feeds)
        if self.name == "lowered":
            model = dcnops.convert(model, target="plugin")
        target = {"file": "dcnops", "lowered": "standard"}.get(self.name, self.name)
        result = dcnops.convert(model, target=target, opset=self.opset)
        hosts = {
            "plug-in": lambda: open_session(
                result, dcnops.register(session_options(self.optimise))
            ),
            "stock": lambda: open_session(result, session_options(self.optimise)),
        }
        if self.is_static:
            hosts["static"] = lambda: _StaticFiles(model, self, hosts["stock"]())
        if target != "dcnops":
            del hosts["stock" if target == "plugin" else "plug-in"]
        nodes = our_nodes(model if self.name == "lowered" else result)
        return hosts, None if self.name == "standard" else [node.op_type for node in nodes]

    def _session(self, model, feeds):
        """Only its profile tells what a session runs."""
        options = session_options(self.optimise)
        with tempfile.TemporaryDirectory() as folder:
            options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
            session = dcnops.InferenceSession(model.SerializeToString(), options, enable_fallback=0)
            has_failed = isinstance(run(session, feeds), Exception)
            events = json.loads(Path(session.end_profiling()).read_text())
        kernels = [e["args"]["op_name"] for e in events if e["name"].endswith("_kernel_time")]
        ours = [name for name in kernels if name.startswith(("Deformable", "DCN", "Sample"))]
        return {"session": lambda: session}, None if has_failed else ours
