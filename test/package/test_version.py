"""The version stands in version.hpp alone."""

import json
import re

from tools import ROOT, TOOLS, VERSION, configure, run

MANIFEST = "packaging/vcpkg/dcnops/vcpkg.json"


def test_the_port_is_up_to_date():
    version = json.loads((ROOT / MANIFEST).read_text())["version"]
    assert version == VERSION, "run: cmake -P packaging/vcpkg/update.cmake"


def test_a_new_version_reaches_every_package(checkout, tmp_path):
    header = checkout / "include/dcnops/version.hpp"
    parts = iter(["7", "18", "9"])
    header.write_text(re.sub(r"\d+$", lambda _: next(parts), header.read_text(), flags=re.M))

    build = tmp_path / "build"
    configure(checkout, build, DCNOPS_BUILD_TESTS="OFF", CMAKE_PREFIX_PATH=TOOLS)
    assert '"7.18.9"' in (build / "install/dcnops-config-version.cmake").read_text()
    assert "Version: 7.18.9\n" in (build / "install/dcnops.pc").read_text()
    assert '"dcnops-7.18.9"' in (build / "CPackConfig.cmake").read_text()

    run("cmake", "-P", checkout / "packaging/vcpkg/update.cmake")
    assert json.loads((checkout / MANIFEST).read_text())["version"] == "7.18.9"

    recipe = run("conan", "inspect", checkout / "packaging/conan", env={"CONAN_HOME": tmp_path})
    assert "version: 7.18.9\n" in recipe
