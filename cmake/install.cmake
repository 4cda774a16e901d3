# Installs the headers, a CMake package and a pkg-config file, and lets CPack archive them.
# Nothing that is installed names the prefix, so it may be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(component dcnops_development)
set(config_dir ${CMAKE_INSTALL_DATADIR}/cmake/dcnops)
set(pkgconfig_dir ${CMAKE_INSTALL_DATADIR}/pkgconfig)
set(generated ${PROJECT_BINARY_DIR}/install)

install(
  TARGETS dcnops
  EXPORT dcnops-targets
  FILE_SET HEADERS COMPONENT ${component}
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

# The adapters need their engines' headers, so they stay out of the target's verified header set.
file(GLOB adapter_headers ${PROJECT_SOURCE_DIR}/adapters/*/include/dcnops)
install(DIRECTORY ${adapter_headers} TYPE INCLUDE COMPONENT ${component})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/licenses/dcnops COMPONENT ${component})

# Before 1.0, a minor release may break its callers.
set(compatibility SameMajorVersion)
if(PROJECT_VERSION_MAJOR EQUAL 0)
  set(compatibility SameMinorVersion)
endif()
write_basic_package_version_file(${generated}/dcnops-config-version.cmake
                                 COMPATIBILITY ${compatibility} ARCH_INDEPENDENT)
install(EXPORT dcnops-targets NAMESPACE dcnops:: DESTINATION ${config_dir} COMPONENT ${component})
install(FILES cmake/dcnops-config.cmake cmake/dispatch.cmake
              ${generated}/dcnops-config-version.cmake
        DESTINATION ${config_dir} COMPONENT ${component})

file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/dcnops.pc.in ${generated}/dcnops.pc @ONLY)
install(FILES ${generated}/dcnops.pc DESTINATION ${pkgconfig_dir} COMPONENT ${component})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ ZIP)
  set(CPACK_PACKAGE_FILE_NAME dcnops-${PROJECT_VERSION})
  set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} dcnops ${component} /)
  set(CPACK_SOURCE_GENERATOR "") # `git archive` makes the source archive
  include(CPack)
endif()
