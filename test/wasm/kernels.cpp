// Every kernel, which must follow WebAssembly's own flags, whatever Emscripten imitates.
#include "dcnops/detail/dispatch/define.hpp"
#include "dcnops/isa.hpp"

#ifdef __wasm_simd128__
static_assert(dcnops::detail::kernel_isa == dcnops::Isa::wasm);
#elif defined(__wasm__)
static_assert(dcnops::detail::kernel_isa == dcnops::Isa::scalar);
#endif
