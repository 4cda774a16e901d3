// What each kind of node provides to an engine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "dcnops/any.hpp"
#include "dcnops/detail/node/attributes.hpp"
#include "dcnops/detail/node/dimension.hpp"
#include "dcnops/detail/node/tensor.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

/// The makers of any.hpp, for the types that an engine has.
struct Operators {
  decltype(&make_any_deform_conv<float>) conv;
  decltype(&make_any_deform_module<float>) deform_module;
  decltype(&make_any_dcn_v3<float>) dcn_v3;
  decltype(&make_any_deform_attention<float>) attention;
  decltype(&make_any_sample<float>) sample;
  decltype(&any_swish<float>) swish;
  decltype(&any_hard_swish<float>) hard_swish;
};

/// Through lambdas of this namespace: taking the makers' own addresses would leave copies of them
/// that files with other flags share.
template <Scalar... Ts>
inline constexpr Operators operators_for{
    [](const DeformConvParams& p, const Shape& weights, const Options& o) noexcept {
      return make_any_deform_conv<Ts...>(p, weights, o);
    },
    [](const DeformConvParams& p, const Shape& weights, const Options& o) noexcept {
      return make_any_deform_module<Ts...>(p, weights, o);
    },
    [](const DcnV3Params& p, const Options& o) noexcept { return make_any_dcn_v3<Ts...>(p, o); },
    [](const DeformAttentionParams& p, const Options& o) noexcept {
      return make_any_deform_attention<Ts...>(p, o);
    },
    [](const SampleParams& p, const Options& o) noexcept { return make_any_sample<Ts...>(p, o); },
    [](Type type, auto x, auto y, float alpha, const Executor& executor, Isa isa) noexcept {
      return any_swish<Ts...>(type, x, y, alpha, executor, isa);
    },
    [](Type type, auto x, auto y, float alpha, float beta, const Executor& executor,
       Isa isa) noexcept { return any_hard_swish<Ts...>(type, x, y, alpha, beta, executor, isa); }};

/// One run. The tensors have the shapes that were bound.
struct Run {
  const Inputs& inputs;
  const Tensor& output;
  std::span<const std::byte> packed;
  std::span<std::byte> workspace;
  Executor executor;
};

/// A node for inputs of certain shapes. It refers to neither.
struct Bound {
  Ints output;  // its type is the first input's
  std::size_t workspace_bytes = 0;
  std::function<Status(const Run&)> run;
  bool is_planar = false;  // the first input is read as NCHW
  /// The leading inputs that may be in channel blocks. With the first, the output may.
  std::size_t blockable = 0;

  // Of a node with weights:
  std::size_t packed_bytes = 0;
  std::int64_t packing = 0;  // where this is equal, the same weights give the same bytes
  std::function<Status(const Inputs&, std::span<std::byte> packed)> pack;
};

/// A node whose attributes are checked. It serves each element type, and concurrent calls.
class Node {
 public:
  Node() = default;
  Node(const Node&) = delete;
  virtual ~Node() = default;

  /// As much as the inputs' shapes tell.
  [[nodiscard]] virtual Dimensions output_shape(const Shapes& shapes) const = 0;

  /// The inputs' number and types are checked already.
  virtual Status bind(const Inputs& inputs, int tasks, Bound& bound) const = 0;
};

/// Fills in what a plan tells of an operator whose first inputs are that many whole `images`.
inline Status take_plan(const Result<Plan>& plan, Layout layout, std::size_t images, Bound& bound) {
  bound.output = extents_of(plan->output, layout);
  bound.workspace_bytes = plan->workspace_bytes;
  bound.is_planar = layout == Layout::nchw;
  bound.blockable = bound.is_planar ? images : 0;
  return plan.status();
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
