"""Decides what model and options a session really gets."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from onnxruntime import SessionOptions

from dcnops._convert import bodies, pipeline
from dcnops._errors import ModelError, UsageError, summary, warn
from dcnops._graph import loading, outline, saving
from dcnops._ort import coverage, option_copies
from dcnops._ort.plugin import has_plugin, register
from dcnops._schema import DOMAIN
from dcnops._session import options, providers

Source = bytes | str


@dataclass
class Opening:
    start: Callable[[Source, SessionOptions | None], Sequence[str]]
    """Makes the session as ONNX Runtime would, and returns the providers that it got."""
    source: Source
    given: SessionOptions | None
    """The caller's options."""
    precision: str | None
    keep_full: Sequence[str]
    has_own_options: bool = False

    def run(self, requested_providers: Any) -> None:
        model = outline.read(self.source)
        if model is None:  # ONNX Runtime's own format, or a file that it will refuse
            needed = outline.mentions(self.source, DOMAIN)
            self.start(
                self.source, register(self.given or SessionOptions()) if needed else self.given
            )
            return
        is_misused = not isinstance(
            self.given, (SessionOptions, type(None))
        )  # ONNX Runtime says how
        if is_misused or not (pipeline.has_work(model) or self.keep_full):
            self.start(self.source, self.given)
            return
        expected = providers.expected_accelerators(requested_providers, self.given)
        actual = providers.accelerators(self._open(model, expected))
        if bool(actual) != bool(expected):
            self._open(model, actual)

    def _open(self, model: onnx.ModelProto, gpus: set[str]) -> Sequence[str]:
        """Tries the ways that may work, best first."""
        gpu_deform_conv = providers.run_deform_conv(gpus)
        stranded = not gpu_deform_conv and any(
            n.op_type == "DeformConv" for n in loading.nodes(model)
        )
        saved = options.saved_model(self.given)
        saves_ort_format = saved is not None and not saved[1]
        if ((gpus and not stranded) or saves_ort_format) and (got := self._try(self.given)):
            if saves_ort_format:
                warn("the model runs as it is, so that its saved .ort file needs no plug-in")
            return got
        try:
            return self._convert_and_start(bool(gpus), gpu_deform_conv)
        except (UsageError, Warning):
            raise
        except Exception as error:  # ours, or ONNX Runtime's, which have no common base
            if not (got := self._try(self._options_for(self.source))):
                raise
            warn(f"the model runs as it is: {summary(error)}")
            return got

    def _convert_and_start(self, beside_gpu: bool, gpu_deform_conv: bool) -> Sequence[str]:
        saved = options.saved_model(self.given)
        source = self._converted(
            pipeline.Options(
                "dcnops" if saved else "plugin",
                precision=self.precision,
                keep_full=self.keep_full,
                for_other_tools=False,
                fuse=not beside_gpu,
                keep_standard_nodes=gpu_deform_conv,
                supplied=options.weights(self.given, self.source),
            )
        )
        gc.collect()  # the graphs are cyclic, and hold two copies of the weights
        got = self.start(source, self._options_for(source))
        if saved and saved[1] and (model := outline.read(source)):
            _restore_bodies(saved[0], model)
        return got

    def _converted(self, chosen: pipeline.Options) -> Source:
        result = pipeline.rewrite(loading.load(self.source, chosen.supplied), chosen)
        model = result.accept()
        if result.changed and not saving.fits_one_file(model):
            raise ModelError(
                "the model is too large to convert in memory: run dcnops convert first"
            )
        return model.SerializeToString() if result.changed else self.source

    def _try(self, chosen: SessionOptions | None) -> Sequence[str] | None:
        """Opens the model as it is. None if that fails."""
        try:
            return self.start(self.source, chosen)
        except Exception:
            return None

    def _options_for(self, source: Source) -> SessionOptions | None:
        """The caller's options if they will do, and else a copy of them with the plug-in."""
        model = outline.read(source) or onnx.ModelProto()
        used = outline.operators(model)
        if has_plugin(self.given) or all(domain != DOMAIN for domain, _ in used):
            return self.given
        # A copy would lose the caller's operator libraries and providers.
        if self.given is not None and (
            coverage.lacking(used, outline.opsets(model)) or providers.are_named_in(self.given)
        ):
            return register(self.given, foreign_domains=False)
        self.has_own_options = True
        return register(option_copies.copy(self.given), foreign_domains=False)


def _restore_bodies(path: Path, model: onnx.ModelProto) -> None:
    """ONNX Runtime saves an optimized model without functions. Appended messages merge."""
    if (saved := outline.read(str(path))) and not bodies.of(saved):
        with path.open("ab") as stream:
            stream.write(onnx.ModelProto(functions=bodies.of(model)).SerializeToString())
