set(VCPKG_BUILD_TYPE release) # header-only

# Inside a checkout, the port installs that checkout. Copied elsewhere, it downloads a release.
get_filename_component(SOURCE_PATH "${CURRENT_PORT_DIR}/../../.." ABSOLUTE)
if(NOT EXISTS "${SOURCE_PATH}/cmake/dcnops-config.cmake")
    vcpkg_from_github(
        OUT_SOURCE_PATH SOURCE_PATH
        REPO PLACEHOLDER_OWNER/dcnops # PLACEHOLDER: dcnops has no public address yet
        REF "v${VERSION}"
        SHA512 0
        HEAD_REF main
    )
endif()

vcpkg_cmake_configure(
    SOURCE_PATH "${SOURCE_PATH}"
    OPTIONS
        -DDCNOPS_BUILD_TESTS=OFF
        -DDCNOPS_DOWNLOAD=OFF
)
vcpkg_cmake_install()
vcpkg_cmake_config_fixup(CONFIG_PATH share/cmake/dcnops)
vcpkg_fixup_pkgconfig()

file(REMOVE_RECURSE "${CURRENT_PACKAGES_DIR}/share/licenses")
vcpkg_install_copyright(FILE_LIST "${SOURCE_PATH}/LICENSE")
