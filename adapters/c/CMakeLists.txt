add_library(dcnops_c SHARED create.cpp node.cpp run.cpp threads.cpp)
add_library(dcnops::c ALIAS dcnops_c)
target_include_directories(dcnops_c PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(dcnops_c PRIVATE dcnops_kernels Threads::Threads)
set_target_properties(dcnops_c PROPERTIES DEFINE_SYMBOL DCNOPS_C_EXPORTS EXPORT_NAME c)
dcnops_shared_library(dcnops_c "_dcnops_*")

if(DCNOPS_INSTALL)
  include(GNUInstallDirs)
  install(TARGETS dcnops_c EXPORT dcnops-c-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT dcnops-c-targets NAMESPACE dcnops:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/dcnops_c
          FILE dcnops_c-config.cmake)
endif()
