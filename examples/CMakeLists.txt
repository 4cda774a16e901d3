
find_package(PNG)
find_package(JPEG)
if(PNG_FOUND AND JPEG_FOUND)
  add_executable(dcnops_demo demo/image.cpp demo/main.cpp)
  target_compile_definitions(dcnops_demo
                             PRIVATE DCNOPS_DEMO_IMAGE="${CMAKE_CURRENT_SOURCE_DIR}/demo/cat.png")
  target_link_libraries(dcnops_demo PRIVATE dcnops::dcnops PNG::PNG JPEG::JPEG)
  dcnops_enable_warnings(dcnops_demo)
else()
  message(WARNING "The demo is left out: it needs libpng and libjpeg")
endif()

add_executable(dcnops_embed embed.cpp)
target_link_libraries(dcnops_embed PRIVATE dcnops::dcnops Threads::Threads)
dcnops_enable_warnings(dcnops_embed)

if(TARGET dcnops_c)
  add_executable(dcnops_c_example deform_conv.c)
  set_target_properties(dcnops_c_example PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_link_libraries(dcnops_c_example PRIVATE dcnops::c)
  dcnops_enable_warnings(dcnops_c_example)
endif()

# The plug-in needs only ONNX Runtime's header; this host program also needs the library beside it.
if(DCNOPS_BUILD_ONNXRUNTIME)
  string(REGEX REPLACE "(.*)/include(/.*)?$" "\\1" prefix "${DCNOPS_ONNXRUNTIME_INCLUDE_DIR}")
  find_library(DCNOPS_ONNXRUNTIME_LIBRARY onnxruntime HINTS ${prefix}/lib)
  if(DCNOPS_ONNXRUNTIME_INCLUDE_DIR AND DCNOPS_ONNXRUNTIME_LIBRARY)
    add_executable(dcnops_onnxruntime_run onnxruntime_run.cpp)
    target_compile_features(dcnops_onnxruntime_run PRIVATE cxx_std_20)
    target_link_libraries(dcnops_onnxruntime_run PRIVATE dcnops_onnxruntime_header
                                                         ${DCNOPS_ONNXRUNTIME_LIBRARY})
    dcnops_enable_warnings(dcnops_onnxruntime_run)
  endif()
endif()

# The README's example, as it stands there.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ../README.md)
file(READ ../README.md readme)
string(REGEX MATCH "```cpp\n([^`]*)```" block "${readme}")
file(CONFIGURE OUTPUT readme.cpp CONTENT "${CMAKE_MATCH_1}")
add_executable(dcnops_readme ${CMAKE_CURRENT_BINARY_DIR}/readme.cpp)
target_link_libraries(dcnops_readme PRIVATE dcnops::dcnops)
dcnops_enable_warnings(dcnops_readme)
