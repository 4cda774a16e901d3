target_sources(dcnops_tests PRIVATE identities.cpp limits.cpp numbers.cpp threads.cpp)
if(UNIX AND NOT EMSCRIPTEN) # which cannot protect a page, or fork
  target_sources(dcnops_tests PRIVATE bounds.cpp)
endif()
# A sanitizer has an operator new and stack frames of its own.
if(UNIX AND NOT EMSCRIPTEN AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  target_sources(dcnops_tests PRIVATE resources.cpp)
endif()
