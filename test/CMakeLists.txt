dcnops_require_catch2()

add_subdirectory(unit)
