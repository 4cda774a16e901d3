// What the public operator classes and their one-call forms share.
#pragma once

#include <cstddef>
#include <new>
#include <span>
#include <type_traits>

#include "dcnops/core/tensors.hpp"
#include "dcnops/detail/dispatch/select.hpp"
#include "dcnops/detail/driver/execute.hpp"
#include "dcnops/detail/driver/specs.hpp"

namespace dcnops::detail {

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

/// Chooses an operator's kernels, and has `check` examine and complete the rest.
template <class Op, class T, Layout L, Border B, class Spec, class Check>
Result<Op> make_operator(Spec spec, Isa max_isa, Check check) noexcept {
  using Kernels = std::remove_cvref_t<decltype(*spec.kernels)>;
  const auto kernels = select_kernels<Kernels, T>(max_isa);
  DCNOPS_TRY(kernels.status());
  spec.kernels = *kernels;
  spec.variant = {std::is_same_v<T, half>, L == Layout::nchw, B};
  DCNOPS_TRY(check(spec));
  return Op(spec);
}

/// What a plan knows of the input.
inline Field planned_input(const Variant& variant, const Shape& shape) noexcept {
  return {nullptr, shape, {}, variant.is_half, variant.planar, 1};
}

template <class T, Layout L, class OffsetT>
DCNOPS_INLINE Operands operands(const DeformTensors<T, L, OffsetT>& t) noexcept {
  return {operand("input", t.input),
          operand("offset", t.offset),
          operand("mask", t.mask),
          operand("output", t.output),
          {}};
}

/// Resolves the tensors of v1, v2 or v3, which have `points` sampling points over all groups.
inline Status resolve_deform(Operands& t, const Shape& output, std::int64_t points) noexcept {
  DCNOPS_TRY(resolve(t.input, t.input.field.shape));
  DCNOPS_TRY(resolve(t.offsets, {output.n, 2 * points, output.h, output.w}));
  if (!t.mask.absent()) DCNOPS_TRY(resolve(t.mask, {output.n, points, output.h, output.w}));
  return resolve(t.output, output);
}

/// Calls `use` with `bytes` of heap memory. The one-call forms have checked their tensors by then.
template <class Use>
Status with_memory(std::size_t bytes, Use use) noexcept {
  void* const memory = ::operator new(bytes, std::nothrow);
  if (memory == nullptr) {
    return error(StatusCode::out_of_memory, "workspace: could not allocate ", bytes, " bytes");
  }
  const Status status = use(std::span(static_cast<std::byte*>(memory), bytes));
  ::operator delete(memory);
  return status;
}

/// A checked call, ready for `execute`.
struct Call {
  Routine routine;
  Job job;
  Operands operands;
};

inline Status run(const Result<Call>& call, std::span<std::byte> workspace,
                  const Executor& executor) noexcept {
  DCNOPS_TRY(call.status());
  return execute(call->routine, call->job, call->operands, workspace, executor);
}

inline Status allocate_and_run(const Result<Call>& call, const Executor& executor) noexcept {
  DCNOPS_TRY(call.status());
  const Result<Plan> needs = plan(call->routine, executor.tasks());
  DCNOPS_TRY(needs.status());
  return with_memory(needs->workspace_bytes,
                     [&](std::span<std::byte> memory) { return run(call, memory, executor); });
}

}  // namespace DCNOPS_TARGET
}  // namespace dcnops::detail
