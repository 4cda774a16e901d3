// Chooses the kernels: this translation unit's, or with run-time dispatch the widest for the CPU.
#pragma once

#include "dcnops/detail/base/error.hpp"
#include "dcnops/detail/simd/cpu.hpp"

#ifdef DCNOPS_DISPATCH
#include "dcnops/detail/dispatch/declare.hpp"
#else
#include "dcnops/detail/dispatch/tables.hpp"
#endif

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Its place in the order of caps.
constexpr Isa rank(Isa isa) noexcept {
  return isa > Isa::avx512 && isa <= Isa::vsx ? Isa::neon : isa;
}

#ifdef DCNOPS_DISPATCH

inline Isa chosen_isa(Isa max_isa) noexcept {
  const Isa cpu = this_cpu().isa;
  if (rank(max_isa) >= rank(cpu)) return cpu;
  if (!DCNOPS_X86 || max_isa < Isa::sse2) return Isa::scalar;
  return rank(max_isa) == Isa::neon ? Isa::sse2 : max_isa;
}

template <class Kernels, class T>
const Kernels* kernels_for([[maybe_unused]] Isa isa) noexcept {
#if DCNOPS_X86
  if (isa == Isa::avx512) return dispatched_kernels<Kernels, T, Isa::avx512>();
  if (isa == Isa::avx2) return dispatched_kernels<Kernels, T, Isa::avx2>();
  if (isa == Isa::sse2) return dispatched_kernels<Kernels, T, Isa::sse2>();
#else
  constexpr Isa vectors = DCNOPS_ARM64 || DCNOPS_ARMV7_LINUX ? Isa::neon : Isa::DCNOPS_FLAG_ISA;
  if (isa == vectors) return dispatched_kernels<Kernels, T, vectors>();
#endif
  return dispatched_kernels<Kernels, T, Isa::scalar>();
}

/// Calls `visit(list)` for an instruction set, and for each feature of this CPU that adds to it.
template <class Visit>
void for_each_list([[maybe_unused]] Isa isa, [[maybe_unused]] Visit visit) noexcept {
  [[maybe_unused]] const auto offer = [&]<Feature F>(Isa extended) {
    if (isa == extended && (this_cpu().features & F) != 0) visit(dispatched_products<F>());
  };
#if DCNOPS_X86
  if (isa == Isa::avx2) visit(dispatched_products<Isa::avx2>());
  if (isa == Isa::avx512) visit(dispatched_products<Isa::avx512>());
  offer.template operator()<avx_vnni>(Isa::avx2);
  offer.template operator()<avx512_vnni>(Isa::avx512);
#elif DCNOPS_ARM64
  offer.template operator()<dotprod>(Isa::neon);
  offer.template operator()<i8mm>(Isa::neon);
  offer.template operator()<fp16>(Isa::neon);
#endif
}

#else

inline Isa chosen_isa(Isa) noexcept { return kernel_isa; }

template <class Kernels, class T>
const Kernels* kernels_for(Isa) noexcept {
  return &Table<Kernels, T>::kernels;
}

template <class Visit>
void for_each_list(Isa, Visit visit) noexcept {
  visit(NarrowProducts<lanes>::list);
}

#endif

/// Calls `visit(product)` for each narrow product that this build has for an instruction set.
template <class Visit>
void for_each_narrow_product(Isa isa, Visit visit) noexcept {
  for_each_list(isa, [&](ProductList list) {
    for (; *list != nullptr; ++list) visit(**list);
  });
}

/// Only the kernels of `Ts` are compiled.
template <class Kernels, class... Ts>
Result<const Kernels*> select_kernels(Type type, Isa max_isa) noexcept {
  const Isa isa = chosen_isa(max_isa);
  if (rank(isa) > rank(max_isa)) {
    return error(StatusCode::unsupported_isa, "max_isa: is ", isa_name(max_isa),
                 ", but this build has only ", isa_name(isa),
                 " kernels; dcnops_enable_dispatch adds the others");
  }
  const Kernels* kernels = nullptr;
  ((kernels = type == type_of<Ts> ? kernels_for<Kernels, Ts>(isa) : kernels), ...);
  if (kernels != nullptr) return kernels;
  return error(StatusCode::invalid_argument, "input: its type, ", type,
               ", is not among this call's template arguments");
}

/// A default-constructed operator, such as the one in a failed Result, has no kernels.
inline Status check_made(const void* kernels) noexcept {
  if (kernels != nullptr) return {};
  return {StatusCode::invalid_argument, "operator: is empty; check the status of its make call"};
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
