target_sources(dcnops_tests PRIVATE identities.cpp limits.cpp numbers.cpp threads.cpp)
if(UNIX)
  target_sources(dcnops_tests PRIVATE bounds.cpp resources.cpp)
endif()
