// DeformableConv, DCNv2 and DCNv2Packed.
#pragma once

#include <algorithm>

#include "dcnops/deform_conv.hpp"
#include "dcnops/detail/mnn/node.hpp"

namespace dcnops::detail::in_mnn {

enum class Mask { none, separate, packed };

inline bool is_constant(const MNN::Tensor* tensor) {
  return MNN::TensorUtils::getDescribe(tensor)->usage == MNN::TensorUsage::CONSTANT;
}

template <Mask M, Layout L>
DeformTensors<float, L> conv_tensors(const Call& call) {
  DeformTensors<float, L> t{
      view<L>(*call.inputs[0]), view<L>(*call.inputs[1]), {}, view<L, float>(call.output)};
  if constexpr (M == Mask::separate) t.mask = view<L>(*call.inputs[2]);
  if constexpr (M == Mask::packed) {
    t.offset.strides = dense_strides(L, t.offset.shape);
    t.mask = t.offset;
    t.mask.shape.c /= 3;
    t.offset.shape.c -= t.mask.shape.c;
    const auto first = static_cast<std::size_t>(t.offset.shape.c * t.offset.strides.c);
    t.mask.data = t.mask.data.subspan(std::min(first, t.mask.data.size()));
  }
  return t;
}

template <Mask M>
Status prepare_conv(Node& node, Prepared& prepared) {
  constexpr std::size_t weights_at = M == Mask::separate ? 3 : 2;
  std::vector<Input> expected{{"X", 4, 4}, {"offset", 4, 4}, {"W", 4, 4}, {"B", 1, 1}};
  if (M == Mask::separate) expected.insert(expected.begin() + 2, {"mask", 4, 4});
  DCNOPS_TRY(check_inputs(node.inputs, expected, 1));
  const Shape weights = shape(*node.inputs[weights_at], Layout::nchw);

  Attributes& in = node.attributes;
  const Layout layout = in.layout(Layout::nchw);
  const Border border = in.border();
  const std::int64_t per_group = (M == Mask::packed ? 3 : 2) * weights.h * weights.w;
  const std::int64_t implied_groups =
      shape(*node.inputs[1], layout).c / std::max<std::int64_t>(per_group, 1);
  const Ints pads = in.integers("pads", 4, 0);
  DeformConvParams params{
      .stride = in.size("strides", 1),
      .padding = {pads[0], pads[1], pads[2], pads[3]},
      .dilation = in.size("dilations", 1),
      .groups = in.integer("group", 1),
      .offset_groups = in.integer("offset_group", std::max<std::int64_t>(implied_groups, 1)),
      .mask_is_logits = M != Mask::none && in.flag("mask_logits")};
  in.activation(params);
  in.choice("auto_pad", {"NOTSET"});
  const Ints kernel = in.integers("kernel_shape");
  DCNOPS_TRY(in.finish());
  if (!kernel.empty() && kernel != Ints{weights.h, weights.w}) {
    return error(StatusCode::shape_mismatch, "attribute kernel_shape: is not that of W, ",
                 Size2{weights.h, weights.w});
  }

  const bool constant =
      std::all_of(node.inputs.begin() + weights_at, node.inputs.end(), is_constant);
  return with_layout(layout, *node.inputs[0], [&]<Layout L>() {
    const auto made = with_border(
        border, [&]<Border B>() { return make_deform_conv<float, L, B>(params, weights); });
    DCNOPS_TRY(plan_image<L>(made, node, prepared));
    prepared.packed_bytes = made->packed_bytes();
    prepared.run = [op = *made, constant](const Call& call) {
      // Not at resize, when constants that other operators compute may have no values yet.
      if (call.is_first || !constant) {
        const bool has_bias = call.inputs.size() > weights_at + 1;
        const auto bias = has_bias ? elements(*call.inputs.back()) : std::span<const float>();
        DCNOPS_TRY(op.pack(elements(*call.inputs[weights_at]), bias, call.packed));
      }
      return op.run(conv_tensors<M, L>(call), call.packed, call.workspace, call.executor);
    };
    return Status();
  });
}

}  // namespace dcnops::detail::in_mnn
