"""The overlay port, through the real vcpkg. xsimd's port is a stand-in that needs no network."""

import json
import re
import shutil

import pytest
from tools import TOOLS, VERSION, files_under, run, shipped_headers, success

XSIMD_PORTFILE = f"""
file(COPY "{TOOLS}/include/xsimd" DESTINATION "${{CURRENT_PACKAGES_DIR}}/include")
file(COPY "{TOOLS}/share/cmake/xsimd" DESTINATION "${{CURRENT_PACKAGES_DIR}}/share/cmake")
file(COPY "{TOOLS}/share/pkgconfig" DESTINATION "${{CURRENT_PACKAGES_DIR}}/share")
file(WRITE "${{CURRENT_PACKAGES_DIR}}/share/xsimd/copyright" "BSD-3-Clause")
"""


@pytest.fixture
def install(consumer, tmp_path):
    """Configures the consumer in manifest mode, with the ports of a directory."""
    root = tmp_path / "vcpkg"
    for part in ("scripts", "triplets", "ports/vcpkg-cmake", "ports/vcpkg-cmake-config"):
        shutil.copytree(TOOLS / "share/vcpkg" / part, root / part)
    shutil.copy(TOOLS / "bin/vcpkg", root)
    shutil.copy(TOOLS / "share/vcpkg/LICENSE.txt", root)
    (root / ".vcpkg-root").touch()
    (root / "downloads").mkdir()
    xsimd = root / "ports/xsimd"
    xsimd.mkdir()
    (xsimd / "vcpkg.json").write_text(json.dumps({"name": "xsimd", "version": "14.2.0"}))
    (xsimd / "portfile.cmake").write_text(XSIMD_PORTFILE)
    (consumer.source / "vcpkg.json").write_text(json.dumps({"dependencies": ["dcnops"]}))

    def install(ports):
        output = consumer.configure(
            CMAKE_TOOLCHAIN_FILE=root / "scripts/buildsystems/vcpkg.cmake",
            VCPKG_OVERLAY_PORTS=ports,
            env={
                "VCPKG_ROOT": root,
                "VCPKG_FORCE_SYSTEM_BINARIES": 1,
                "VCPKG_DISABLE_METRICS": 1,
                "VCPKG_BINARY_SOURCES": "clear",
                "X_VCPKG_ASSET_SOURCES": "clear;x-block-origin",
            },
        )
        assert "post-build check problem" not in output
        assert "target_link_libraries(main PRIVATE dcnops::dcnops)" in output
        installed = consumer.build / "vcpkg_installed/x64-linux"
        assert shipped_headers() <= files_under(installed / "include")
        assert (installed / "share/dcnops/copyright").exists()
        return output

    return install


def test_port_inside_a_checkout(install, consumer, checkout):
    install(checkout / "packaging/vcpkg")
    assert consumer.build_and_run() == success()
    assert run("git", "status", "--porcelain", "--ignored", cwd=checkout) == ""


def test_port_on_its_own_takes_a_release(install, checkout, tmp_path):
    port = checkout / "packaging/vcpkg/dcnops"
    (owner,) = re.findall(r"REPO (\S+)/dcnops", (port / "portfile.cmake").read_text())
    archive = tmp_path / f"vcpkg/downloads/{owner}-dcnops-v{VERSION}.tar.gz"
    run("git", "archive", f"--prefix=dcnops-{VERSION}/", "-o", archive, "main", cwd=checkout)
    run("cmake", f"-DARCHIVE={archive}", "-P", port.parent / "update.cmake")
    shutil.copytree(port, tmp_path / "ports/dcnops")
    shutil.rmtree(checkout)
    assert f"Extracting source {archive}" in install(tmp_path / "ports")
