# dcnops_enable_warnings(TARGET): the warnings that this project's own code is built with.
# The presets make them errors.
function(dcnops_enable_warnings target)
  if(MSVC)
    target_compile_options(${target} PRIVATE /W3)
  else()
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Wshadow)
  endif()
endfunction()
