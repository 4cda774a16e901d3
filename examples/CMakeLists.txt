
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
