// What the public operator classes share.
#pragma once

#include <type_traits>

#include "dcnops/detail/dispatch/select.hpp"
#include "dcnops/detail/driver/call.hpp"

namespace dcnops::detail {

/// Heirs spell out both constructors, since implicit and inherited ones cannot be DCNOPS_INLINE.
template <class Spec>
class Operator {
 public:
  DCNOPS_INLINE constexpr Operator() noexcept = default;
  DCNOPS_INLINE constexpr explicit Operator(const Spec& spec) noexcept : spec_(spec) {}

  /// The instruction set of its kernels.
  [[nodiscard]] DCNOPS_INLINE Isa isa() const noexcept {
    return spec_.kernels != nullptr ? spec_.kernels->isa : Isa::scalar;
  }

  friend DCNOPS_INLINE const Spec& spec_of(const Operator& op) noexcept { return op.spec_; }

 protected:
  Spec spec_{};
};

inline namespace DCNOPS_TARGET {

/// What is sampled again should stay in the second-level cache, and so should a chunk: a tile's
/// columns, a panel's weights and the next panel's, in half of it.
inline Tuning tuning_for(const Cpu& cpu) noexcept {
  const auto cache =
      smaller<std::int64_t>(larger<std::int64_t>(cpu.level_2_bytes, 256 << 10), 2 << 20);
  const std::int64_t column_bytes = 4 * (tile_pixels + 2 * 4 * max_lanes);
  return {
      .cached_bytes = cache,
      .chunk_depth = static_cast<int>(cache / 2 / column_bytes / slice_channels * slice_channels)};
}

/// Chooses an operator's kernels, and has `check` examine and complete the rest.
template <class Op, class... Ts, class Spec, class Check>
Result<Op> make_operator(Spec spec, Check check) noexcept {
  using Kernels = std::remove_cvref_t<decltype(*spec.kernels)>;
  const Options& options = spec.options;
  DCNOPS_TRY(check_format("input", options.input));
  DCNOPS_TRY(check_enum("border", options.border, Border::clamp_inside, "Border's values"));
  const auto kernels = select_kernels<Kernels, Ts...>(options.input.type, options.max_isa);
  DCNOPS_TRY(kernels.status());
  spec.kernels = *kernels;
  spec.tuning = tuning_for(this_cpu());
  DCNOPS_TRY(check(spec));
  return Op(spec);
}

/// The typed class around an operator of any.hpp.
template <class Typed, class Any>
Result<Typed> typed(const Result<Any>& made) noexcept {
  DCNOPS_TRY(made.status());
  return Typed(spec_of(*made));
}

}  // namespace DCNOPS_TARGET
}  // namespace dcnops::detail
