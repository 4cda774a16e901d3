# Read by find_package(dcnops). Provides dcnops::dcnops and dcnops_enable_dispatch.

# xsimd's version file accepts only the major version that is asked for. Asking for none could
# settle on a distribution's old copy.
foreach(_dcnops_xsimd_major 14 15)
  if(NOT TARGET xsimd)
    find_package(xsimd ${_dcnops_xsimd_major} CONFIG QUIET)
  endif()
endforeach()
if(NOT TARGET xsimd)
  set(dcnops_FOUND FALSE)
  set(dcnops_NOT_FOUND_MESSAGE
      "dcnops needs xsimd 14 or later. Install it and add its prefix to CMAKE_PREFIX_PATH.")
  return()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/dcnops-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/dispatch.cmake)
