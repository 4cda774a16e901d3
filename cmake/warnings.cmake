# dcnops_enable_warnings(TARGET): the warnings that this project's own code is built with.
# The presets make them errors.
function(dcnops_enable_warnings target)
  if(MSVC)
    target_compile_options(${target} PRIVATE /W3)
  else()
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Wshadow)
    # GCC on ARM notes each use of xsimd's types whose calling convention changed in GCC 10.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-psabi>)
  endif()
endfunction()
