dcnops_require_catch2()

add_subdirectory(unit)
add_subdirectory(reliability)
add_subdirectory(compatibility)
add_subdirectory(fuzz)
add_subdirectory(sanitize)
add_subdirectory(slow)
