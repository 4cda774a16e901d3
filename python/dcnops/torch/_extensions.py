"""Stand-ins for the compiled extensions that research projects import."""

import importlib.metadata
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import _extension_functions as functions
from . import _stand_ins
from ._modules import DCNv4, DeformableAttention

_DCN_V3_VERSION = "1.1"  # the first with remove_center

# DCNv4 is a Python package around its extension, and models import any part of it.
_V4_FUNCTION = {"DCNv4Function": _stand_ins.AutogradLike(_stand_ins.dcn_v4_kernel)}
_FLASH_FUNCTION = {
    "FlashDeformAttnFunction": _stand_ins.AutogradLike(_stand_ins.flash_attention_kernel)
}
_V4_LAYER = {"DCNv4": DCNv4}
_FLASH_LAYER = {"FlashDeformAttn": DeformableAttention}
# This file asks for a GPU's properties as it loads.
_NEEDS_GPU = "DCNv4.functions.flash_deform_attn_func"


def _get_distribution(name: str) -> importlib.metadata.Distribution:
    # Libraries that found the stand-in there would take it for the whole of pkg_resources.
    sys.modules.pop("pkg_resources", None)
    return importlib.metadata.distribution(name)


_MODULES: dict[str, dict[str, Any]] = {
    "_ext": functions.DCN_V2,
    "DCNv3": functions.DCN_V3,
    "MultiScaleDeformableAttention": functions.ATTENTION,
    "DCNv4": _V4_FUNCTION | _FLASH_FUNCTION | _V4_LAYER | _FLASH_LAYER,
    "DCNv4.ext": functions.DCN_V4,
    "DCNv4.functions": _V4_FUNCTION | _FLASH_FUNCTION,
    "DCNv4.functions.dcnv4_func": _V4_FUNCTION,
    _NEEDS_GPU: _FLASH_FUNCTION,
    "DCNv4.modules": _V4_LAYER | _FLASH_LAYER,
    "DCNv4.modules.dcnv4": _V4_LAYER,
    "DCNv4.modules.flash_deform_attn": _FLASH_LAYER,
    # InternImage asks it for the extension's version, and recent setuptools has no such module.
    "pkg_resources": {"get_distribution": _get_distribution},
}


def provide_extensions() -> None:
    """Lets projects import `_ext` (DCNv2), `DCNv3`, `DCNv4` and `MultiScaleDeformableAttention`.

    Call it before they do. An extension that is installed is imported as ever.
    """
    if _importer not in sys.meta_path:
        sys.meta_path.insert(0, _importer)


class _Importer:
    """Finds and loads the stand-ins."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _MODULES or (name == "pkg_resources" and not _importer_names("DCNv3")):
            return None
        real = _real_spec(name, path)
        # Without an origin, it is a mere folder of that name, such as the project's clone.
        if real and real.origin and not (name == _NEEDS_GPU and _lacks_dcn_v4_extension()):
            return None
        spec = ModuleSpec(name, self, origin="dcnops")  # type: ignore[arg-type]
        if any(other.startswith(f"{name}.") for other in _MODULES):
            spec.submodule_search_locations = [*getattr(real, "submodule_search_locations", ())]
        return spec

    def create_module(self, _spec: ModuleSpec) -> None:
        """The default one."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_MODULES[module.__name__])
        if module.__name__ == "DCNv3" and _real_spec("pkg_resources", None):
            _declare_dcn_v3()
        for name in _MODULES:  # as `import DCNv4` makes `DCNv4.functions` available
            if name.rpartition(".")[0] == module.__name__:
                importlib.import_module(name)

    def find_distributions(self, context: Any) -> list[importlib.metadata.Distribution]:
        """For importlib.metadata, when it is asked by name."""
        spec = self.find_spec("DCNv3") if str(context.name).lower() == "dcnv3" else None
        return [_DcnV3Distribution()] if spec else []


class _DcnV3Distribution(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return f"Name: DCNv3\nVersion: {_DCN_V3_VERSION}\n" if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return path


def _importer_names(word: str) -> bool:
    """Whether the code that is importing has that name or string in it."""
    for frame, _ in traceback.walk_stack(sys._getframe(2)):
        if "importlib" not in frame.f_globals.get("__name__", ""):
            return word in frame.f_code.co_names + frame.f_code.co_consts
    return False


def _lacks_dcn_v4_extension() -> bool:
    return _real_spec("DCNv4.ext", sys.modules["DCNv4"].__path__) is None


def _real_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    finders = [f for f in sys.meta_path if f is not _importer and hasattr(f, "find_spec")]
    specs = (finder.find_spec(name, path) for finder in finders)
    return next(filter(None, specs), None)


def _declare_dcn_v3() -> None:
    import pkg_resources

    if hasattr(pkg_resources, "working_set"):
        dcn_v3 = pkg_resources.Distribution("", project_name="DCNv3", version=_DCN_V3_VERSION)
        pkg_resources.working_set.add(dcn_v3, insert=False)


_importer = _Importer()
