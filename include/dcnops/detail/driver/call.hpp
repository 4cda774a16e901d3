// One call of a sampling operator: its operands, the last checks, and its memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <span>

#include "dcnops/detail/driver/execute.hpp"
#include "dcnops/detail/driver/operand.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

/// Those that an operator lacks are empty.
struct Operands {
  Operand input, offsets, mask, output;
  Operand references{};
  Buffer constants{};  // packed weights, or levels
};

inline Operands operands(const AnyDeformTensors& t) noexcept {
  return {operand("input", t.input), operand("offset", t.offset), operand("mask", t.mask),
          operand("output", t.output)};
}

/// The spec that routes a call. A plan does not know the input's block, and reserves room for any.
template <class Spec>
Spec for_input(Spec spec, const Operands& t) noexcept {
  spec.options.input.channel_block = t.input.field.format.channel_block;
  return spec;
}

/// Resolves the input, and checks its format and the output's type.
inline Status resolve_input(Operands& t, const Route& route) noexcept {
  const Field& planned = route.source.field;
  const Format& given = t.input.field.format;
  DCNOPS_TRY(check_format(t.input.buffer.name, given));
  if (given.type != planned.format.type || given.layout != planned.format.layout) {
    return error(StatusCode::invalid_argument, t.input.buffer.name, ": must be ",
                 planned.format.type, " ", planned.format.layout,
                 ", as the operator was made for, but is ", given.type, " ", given.layout);
  }
  DCNOPS_TRY(resolve(t.input, planned.shape));
  if (t.output.field.format.type == given.type) return {};
  return error(StatusCode::invalid_argument, "output: must have the input's type, ", given.type);
}

/// Resolves the tensors of v1, v2 or v3, which have `points` sampling points over all groups.
inline Status resolve_deform(Operands& t, const Route& route, std::int64_t points) noexcept {
  const Shape& output = route.output;
  DCNOPS_TRY(resolve_input(t, route));
  DCNOPS_TRY(resolve(t.offsets, {output.n, 2 * points, output.h, output.w}));
  if (!t.mask.absent()) DCNOPS_TRY(resolve(t.mask, {output.n, points, output.h, output.w}));
  return resolve(t.output, output);
}

/// Checks that the pixels and rows of a map that is sampled in place are 32-bit steps apart.
inline Status check_step(const Operand& input, std::int64_t stride) noexcept {
  const std::int64_t limit = (std::int64_t{1} << 32) / element_bytes(input.field.format.type);
  if (stride < limit) return {};
  return error(StatusCode::too_large, input.buffer.name, ": rows and pixels must be less than ",
               limit, " elements apart, but are ", stride);
}

/// A call whose operands are resolved. The job lacks only its tensors.
struct Call {
  Route route;
  Job job;
  Operands operands;
  decltype(&run_route) execute = run_route;
};

/// Makes the last checks, and runs.
inline Status run(const Result<Call>& call, std::span<std::byte> memory,
                  const Executor& executor) noexcept {
  DCNOPS_TRY(call.status());
  DCNOPS_TRY(check_tasks(executor.tasks()));
  const Route& route = call->route;
  const Operands& t = call->operands;
  if (route.output.size() == 0) return {};
  const Field& input = t.input.field;
  if (route.staging.storage == Storage::in_place && !input.planar()) {
    if (input.shape.h > 1) DCNOPS_TRY(check_step(t.input, input.strides.h));
    if (input.shape.w > 1) DCNOPS_TRY(check_step(t.input, input.strides.w));
  }
  Workspace workspace(route, executor.tasks());
  DCNOPS_TRY(check_size(buffer("workspace", memory), workspace.bytes()));
  const Buffer used{"workspace", memory.data(), workspace.bytes()};
  const Buffer reads[] = {t.input.buffer, t.offsets.buffer, t.mask.buffer, t.references.buffer,
                          t.constants};
  for (const Buffer& read : reads) {
    DCNOPS_TRY(check_apart(t.output.buffer, read));
    DCNOPS_TRY(check_apart(used, read));
  }
  DCNOPS_TRY(check_apart(used, t.output.buffer));

  workspace.place(memory.data());
  Job job = call->job;
  job.source = route.source;
  job.source.field = input;
  job.pattern.offsets = t.offsets.field;
  job.pattern.mask = t.mask.field;
  job.pattern.references = t.references.field;
  job.output = t.output.field;
  job.streams = route.streams;
  call->execute(route, job, workspace, executor);
  return {};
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

inline Status allocate_and_run(const Result<Call>& call, const Executor& executor) noexcept {
  DCNOPS_TRY(call.status());
  const Result<Plan> needs = plan(call->route, executor.tasks());
  DCNOPS_TRY(needs.status());
  return with_memory(needs->workspace_bytes,
                     [&](std::span<std::byte> memory) { return run(call, memory, executor); });
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
