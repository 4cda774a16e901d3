// Plans and runs operators.
#include <cstddef>
#include <utility>

#include "operator.hpp"

namespace dcnops::c {
namespace {

static_assert(sizeof(dcnops_level) == sizeof(Level) &&
              offsetof(dcnops_level, points) == offsetof(Level, points));

Result<Plan> plan(const dcnops_operator* op, const Shape& input, const std::int64_t* grid,
                  int tasks) {
  if (const auto* conv = as<AnyDeformConv>(op)) return conv->plan(input, tasks);
  if (const auto* whole = as<AnyDeformModule>(op)) return whole->plan(input, tasks);
  if (const auto* v3 = as<AnyDcnV3>(op)) return v3->plan(input, tasks);
  if (const auto* v4 = as<AnyDcnV4>(op)) return v4->plan(input, tasks);
  DCNOPS_TRY(check_given("grid", grid));
  if (const auto* sample = as<AnySample>(op)) return sample->plan(input, {grid[0], grid[1]}, tasks);
  if (input.h != 1 || grid[0] != 1) {
    return error(StatusCode::shape_mismatch,
                 "value: must be (n, c, 1, tokens), with the grid (1, queries)");
  }
  const auto planned =
      as<AnyDeformAttention>(op)->plan({input.n, input.w, input.c}, grid[1], tasks);
  DCNOPS_TRY(planned.status());
  return Plan{detail::as_row(planned->output), planned->workspace_bytes};
}

template <class Byte = const std::byte>
AnyView<Byte> view(const dcnops_tensor* t) {
  if (t == nullptr) return {};
  return {bytes(const_cast<void*>(t->data), t->bytes),
          {static_cast<Type>(t->type), static_cast<Layout>(t->layout), t->channel_block},
          shape_of(t->shape),
          {t->strides[0], t->strides[1], t->strides[2], t->strides[3]}};
}

Status check_call(const dcnops_operator* op, const dcnops_call* call) {
  DCNOPS_TRY(check_given("op", op));
  DCNOPS_TRY(check_struct("call", call));
  DCNOPS_TRY(check_struct("input", call->input));
  const bool is_module = as<AnyDeformModule>(op) != nullptr;
  if (!is_module) DCNOPS_TRY(check_struct("offset", call->offset));
  DCNOPS_TRY(check_struct("output", call->output));
  if (call->mask != nullptr) DCNOPS_TRY(check_struct("mask", call->mask));
  if (call->references != nullptr) DCNOPS_TRY(check_struct("references", call->references));
  const bool attends = as<AnyDeformAttention>(op) != nullptr;
  const std::pair<const char*, bool> unwanted[] = {
      {"offset", call->offset != nullptr && is_module},
      {"mask", call->mask != nullptr &&
                   (is_module || as<AnyDcnV4>(op) != nullptr || as<AnySample>(op) != nullptr)},
      {"references", call->references != nullptr && !attends},
      {"levels", call->levels != nullptr && !attends},
      {"packed", call->packed != nullptr && !is_module && as<AnyDeformConv>(op) == nullptr}};
  for (const auto& [name, given] : unwanted) {
    if (given) return error(StatusCode::invalid_argument, name, ": this operator takes none");
  }
  return {};
}

Status run(const dcnops_operator* op, const dcnops_call& call, const Executor& executor) {
  const AnyDeformTensors t{view(call.input), view(call.offset), view(call.mask),
                           view<std::byte>(call.output)};
  const std::span<std::byte> workspace = bytes(call.workspace, call.workspace_bytes);
  if (const auto* conv = as<AnyDeformConv>(op))
    return conv->run(t, bytes(call.packed, call.packed_bytes), workspace, executor);
  if (const auto* whole = as<AnyDeformModule>(op))
    return whole->run({t.input, t.output}, bytes(call.packed, call.packed_bytes), workspace,
                      executor);
  if (const auto* v3 = as<AnyDcnV3>(op)) return v3->run(t, workspace, executor);
  if (const auto* v4 = as<AnyDcnV4>(op))
    return v4->run(AnyDcnV4Tensors{t.input, t.offset, t.output}, workspace, executor);
  if (const auto* sample = as<AnySample>(op))
    return sample->run({t.input, t.offset, t.output}, workspace, executor);
  const std::span levels(reinterpret_cast<const Level*>(call.levels), call.level_count);
  return as<AnyDeformAttention>(op)->run(
      {t.input, levels, t.offset, t.mask, t.output, view(call.references)}, workspace, executor);
}

}  // namespace
}  // namespace dcnops::c

using namespace dcnops;

dcnops_status dcnops_plan(const dcnops_operator* op, const int64_t input[4], const int64_t grid[2],
                          int32_t tasks, int64_t output[4], size_t* workspace_bytes,
                          dcnops_error* error) {
  return c::report(error, [&]() -> Status {
    DCNOPS_TRY(c::check_given("op", op));
    DCNOPS_TRY(c::check_given("input", input));
    DCNOPS_TRY(c::check_given("output", output));
    DCNOPS_TRY(c::check_given("workspace_bytes", workspace_bytes));
    const Result<Plan> plan = c::plan(op, c::shape_of(input), grid, tasks);
    DCNOPS_TRY(plan.status());
    const Shape& shape = plan->output;
    const int64_t extents[] = {shape.n, shape.c, shape.h, shape.w};
    std::copy_n(extents, 4, output);
    *workspace_bytes = plan->workspace_bytes;
    return {};
  });
}

dcnops_status dcnops_run(const dcnops_operator* op, const dcnops_call* call, dcnops_error* error) {
  return c::report(error, [&]() -> Status {
    DCNOPS_TRY(c::check_call(op, call));
    return c::with_threads(call->threads,
                           [&](const Executor& executor) { return c::run(op, *call, executor); });
  });
}

dcnops_status dcnops_swish(int32_t type, const void* input, void* output, size_t bytes, float alpha,
                           const dcnops_threads* threads, dcnops_error* error) {
  return c::report(error, [&] {
    return c::with_threads(threads, [&](const Executor& executor) {
      return any_swish<float, half>(static_cast<Type>(type), c::bytes(input, bytes),
                                    c::bytes(output, bytes), alpha, executor);
    });
  });
}

dcnops_status dcnops_hard_swish(int32_t type, const void* input, void* output, size_t bytes,
                                float alpha, float beta, const dcnops_threads* threads,
                                dcnops_error* error) {
  return c::report(error, [&] {
    return c::with_threads(threads, [&](const Executor& executor) {
      return any_hard_swish<float, half>(static_cast<Type>(type), c::bytes(input, bytes),
                                         c::bytes(output, bytes), alpha, beta, executor);
    });
  });
}
