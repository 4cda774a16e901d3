// DCNv3 and DCNv4.
#pragma once

#include "dcnops/dcn_v3.hpp"
#include "dcnops/detail/mnn/node.hpp"

namespace dcnops::detail::in_mnn {

template <int Version>
Status prepare_aggregation(Node& node, Prepared& prepared) {
  constexpr Input expected[] = {
      {"X", 4, 4}, {Version == 3 ? "offset" : "offset_mask", 4, 4}, {"mask", 4, 4}};
  DCNOPS_TRY(check_inputs(node.inputs, std::span(expected, Version == 3 ? 3 : 2)));

  Attributes& in = node.attributes;
  const Layout layout = in.layout(Layout::nhwc);
  const Border border = in.border();
  const Size2 pad{in.integer("pad_h", 0), in.integer("pad_w", 0)};
  DcnV3Params params{.kernel = {in.integer("kernel_h", 0), in.integer("kernel_w", 0)},
                     .stride = {in.integer("stride_h", 1), in.integer("stride_w", 1)},
                     .padding = {pad.h, pad.w, pad.h, pad.w},
                     .dilation = {in.integer("dilation_h", 1), in.integer("dilation_w", 1)},
                     .groups = in.integer("group", 1),
                     .offset_scale = in.number("offset_scale").value_or(1),
                     .remove_center = in.flag("remove_center"),
                     .softmax = in.flag("softmax")};
  in.activation(params);
  const std::int64_t channels = params.groups * in.integer("group_channels", 0);
  DCNOPS_TRY(in.finish());
  if (const Shape x = shape(*node.inputs[0], layout); channels != 0 && channels != x.c) {
    return error(StatusCode::shape_mismatch, "X: must have group * group_channels = ", channels,
                 " channels, but has ", x.c);
  }

  return with_layout(layout, *node.inputs[0], [&]<Layout L>() {
    const auto made =
        with_border(border, [&]<Border B>() { return make_dcn_v3<float, L, B>(params); });
    prepared.run = [op = *made](const Call& call) {
      const auto input = [&](std::size_t index) { return view<L>(*call.inputs[index]); };
      const auto run = [&](const auto& t) { return op.run(t, call.workspace, call.executor); };
      const auto output = view<L, float>(call.output);
      if constexpr (Version == 3) {
        return run(DeformTensors<float, L>{input(0), input(1), input(2), output});
      } else {
        return run(DcnV4Tensors<float, L>{input(0), input(1), output});
      }
    };
    return plan_image<L>(made, node, prepared);
  });
}

}  // namespace dcnops::detail::in_mnn
