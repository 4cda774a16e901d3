"""Packages the checkout that it lies in: conan create packaging/conan -s compiler.cppstd=20"""

import re
from pathlib import Path

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.files import copy
from conan.tools.layout import basic_layout

required_conan_version = ">=2.0"


class DcnopsConan(ConanFile):
    name = "dcnops"
    description = "Deformable convolution and attention for CPUs"
    license = "MIT"
    homepage = "https://github.com/PLACEHOLDER_OWNER/dcnops"  # PLACEHOLDER: no public address yet
    topics = ("deformable-convolution", "attention", "inference", "simd", "header-only")
    package_type = "header-library"
    settings = "os", "arch", "compiler", "build_type"
    no_copy_source = True

    @property
    def _checkout(self) -> Path:
        return Path(self.recipe_folder).parents[1]

    def set_version(self) -> None:
        header = (self._checkout / "include/dcnops/version.hpp").read_text()
        self.version = ".".join(re.findall(r"#define DCNOPS_VERSION_\w+ (\d+)", header))

    def export_sources(self) -> None:
        exported = Path(self.export_sources_folder)
        for headers in (self._checkout / "include", *self._checkout.glob("adapters/*/include")):
            copy(self, "*", headers, exported / "include")
        copy(self, "dispatch.cmake", self._checkout / "cmake", exported / "cmake")
        copy(self, "LICENSE", self._checkout, exported / "licenses")

    def layout(self) -> None:
        basic_layout(self)

    def requirements(self) -> None:
        self.requires("xsimd/14.2.0")

    def package_id(self) -> None:
        self.info.clear()

    def validate(self) -> None:
        check_min_cppstd(self, 20)

    def package(self) -> None:
        for folder in ("include", "cmake", "licenses"):
            copy(self, f"{folder}/*", self.source_folder, self.package_folder)

    def package_info(self) -> None:
        self.cpp_info.bindirs = []
        self.cpp_info.libdirs = []
        self.cpp_info.set_property("cmake_file_name", "dcnops")
        self.cpp_info.set_property("cmake_target_name", "dcnops::dcnops")
        self.cpp_info.set_property("cmake_build_modules", ["cmake/dispatch.cmake"])
        if self.version.startswith("0."):
            self.cpp_info.set_property("cmake_config_version_compat", "SameMinorVersion")
