# dcnops_enable_dispatch(TARGET [PUBLIC])
#
# Links TARGET to dcnops, and compiles the kernels into it once for each instruction set. Its
# operators then use the widest that the CPU has. With PUBLIC, so do those of the targets that link
# TARGET, which should then be a static library.
function(dcnops_enable_dispatch target)
  cmake_parse_arguments(PARSE_ARGV 1 arg PUBLIC "" "")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "dcnops_enable_dispatch: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  set(scope PRIVATE)
  if(arg_PUBLIC)
    set(scope PUBLIC)
  endif()
  target_link_libraries(${target} ${scope} dcnops::dcnops)
  target_compile_definitions(${target} ${scope} DCNOPS_DISPATCH)

  # The compiler's macros tell the processor; CMAKE_SYSTEM_PROCESSOR is often unset or the host's.
  include(CheckCXXSourceCompiles)
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  set(CMAKE_REQUIRED_QUIET ON)
  set(define "#include <dcnops/detail/dispatch/define.hpp>")
  _dcnops_check(X86 "(defined(__SSE2__) || defined(_M_X64)) && !defined(__wasm__)")
  _dcnops_check(ARM64 "defined(__aarch64__) || defined(_M_ARM64)")
  set(isas scalar)
  set(features)
  if(DCNOPS_TARGET_IS_X86)
    list(APPEND isas sse2 avx2 avx512)
    set(features avx_vnni avx512_vnni)
  elseif(DCNOPS_TARGET_IS_ARM64)
    list(APPEND isas neon)
    set(features dotprod i8mm fp16)
  else()
    _dcnops_check(ARMV7_WITHOUT_NEON "defined(__arm__) && defined(__linux__) && defined(__ARM_FP) \
                                      && __ARM_ARCH_PROFILE == 'A' && !defined(__ARM_NEON)")
    if(DCNOPS_TARGET_IS_ARMV7_WITHOUT_NEON)
      list(APPEND isas neon)
      set(neon_flags -mfpu=neon)
    else()
      # Whatever vectors the target's own flags allow. Without any, this is the scalar file again,
      # and so must define nothing.
      _dcnops_add_kernels(${target} vectors DCNOPS_FLAG_ISA
                          "#include <dcnops/core/target.hpp>\n#if DCNOPS_FLAG_VECTORS\n${define}\n#endif")
    endif()
  endif()

  # detail/simd/cpu.hpp checks the CPU for each of these.
  if(MSVC)
    set(avx2_flags /arch:AVX2)
    set(avx512_flags /arch:AVX512)
  else()
    set(avx2_flags -mavx2 -mfma -mf16c)
    if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
      # GCC assumes a stack alignment that Windows does not give it.
      list(APPEND avx2_flags -Wa,-muse-unaligned-vector-move)
    endif()
    set(avx512_flags ${avx2_flags} -mavx512f -mavx512dq -mavx512cd -mavx512bw -mavx512vl)
  endif()

  foreach(isa IN LISTS isas)
    _dcnops_add_kernels(${target} ${isa} ${isa} ${define} ${${isa}_flags})
  endforeach()

  # Each feature's instruction set, and its own flag. A compiler that lacks the flag builds the file
  # without it, and so without that feature's products.
  set(avx_vnni avx2 -mavxvnni)
  set(avx512_vnni avx512 -mavx512vnni)
  set(dotprod neon -march=armv8.2-a+dotprod)
  set(i8mm neon -march=armv8.2-a+i8mm)
  set(fp16 neon -march=armv8.2-a+fp16)
  # A compiler may be newer than its assembler.
  check_cxx_source_compiles([[void f() { __asm__("{vex} vpdpbusd %ymm0, %ymm0, %ymm0"); }]]
                            DCNOPS_ASSEMBLES_AVX_VNNI)
  include(CheckCXXCompilerFlag)
  foreach(feature IN LISTS features)
    list(POP_FRONT ${feature} isa flag)
    check_cxx_compiler_flag(${flag} DCNOPS_HAS_${feature})
    if(NOT DCNOPS_HAS_${feature} OR (flag STREQUAL "-mavxvnni" AND NOT DCNOPS_ASSEMBLES_AVX_VNNI))
      set(flag)
    endif()
    _dcnops_add_kernels(
      ${target} ${feature} ${isa}
      "#define DCNOPS_FEATURE ${feature}\n#include <dcnops/detail/dispatch/extend.hpp>"
      ${${isa}_flags} ${flag})
  endforeach()
endfunction()

# Sets DCNOPS_TARGET_IS_NAME to whether the preprocessor finds the condition true.
function(_dcnops_check name condition)
  check_cxx_source_compiles("#if !(${condition})\n#error\n#endif\n" DCNOPS_TARGET_IS_${name})
endfunction()

# _dcnops_add_kernels(TARGET NAME ISA TEXT [FLAG...])
function(_dcnops_add_kernels target name isa text)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/dcnops_dispatch/${name}.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT "#undef DCNOPS_ISA\n#define DCNOPS_ISA ${isa}\n${text}\n")
  target_sources(${target} PRIVATE ${source})
  set_source_files_properties(
    ${source} TARGET_DIRECTORY ${target}
    PROPERTIES COMPILE_OPTIONS "${ARGN}"
               SKIP_PRECOMPILE_HEADERS ON
               SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
