// DeformableConv, DCNv2 and DCNv2Packed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "dcnops/detail/node/fallback.hpp"
#include "dcnops/detail/node/window.hpp"
#include "dcnops/reference/deform_conv.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

enum class MaskKind { none, separate, packed };

/// `count` channels of a dense view.
inline AnyInput channel_slice(const AnyInput& view, std::int64_t first, std::int64_t count) {
  const Shape shape{view.shape.n, count, view.shape.h, view.shape.w};
  if (view.data.empty()) return {{}, view.format, shape};
  const Strides strides = dense_strides(view.format.layout, view.shape);
  const auto skipped =
      static_cast<std::size_t>(first * strides.c * element_bytes(view.format.type));
  return {view.data.subspan(skipped), view.format, shape, strides};
}

/// What the nodes of v1 and v2 share, whether they are given their offsets or make them.
class ConvolutionBase : public Node {
 protected:
  ConvolutionBase(Attributes& attributes, const Operators& operators)
      : window_(attributes),
        border_(attributes.border()),
        layout_(attributes.layout(Layout::nchw)),
        offset_groups_(
            attributes.number({"offset_group", "offset_groups", "deform_group", "deform_groups",
                               "deformable_group", "deformable_groups"})),
        outputs_(attributes.number({"out_channels"})),
        needs_bias_(attributes.flag("bias")) {
    params_.groups = attributes.number({"group", "groups"}).value_or(1);
    params_.precision =
        attributes.choice("precision", {"full", "bits16", "bits8"}, Precision::full);
    attributes.activation(params_);
    if (layout_ == Layout::nchw) attributes.choice("data_format", {"NCHW"}, 0);
    // Has the core check the activation now, as the model loads.
    attributes.check(operators.conv(params_, {params_.groups, 1, 1, 1}, {}).status());
  }

  [[nodiscard]] Dimensions output_for(const Dimensions& x, const Dimensions& offset,
                                      const Dimensions& weights) const {
    const Dimensions w = of_rank_4(weights);
    const auto kernel =
        w[2].is_usable() && w[3].is_usable() ? Size2{w[2].size, w[3].size} : window_.kernel;
    Dimensions output = window_.output_shape(from_layout(layout_, of_rank_4(x)),
                                             from_layout(layout_, of_rank_4(offset)), kernel);
    output[1] = w[0];
    return to_layout(layout_, output);
  }

  /// Checks the weights against the attributes that repeat their shape, and against the bias.
  Status check_weights(const Tensor& weights, const Tensor& bias) const {
    DCNOPS_TRY(weights.check_rank(4));
    const Shape w = weights.shape(Layout::nchw);
    DCNOPS_TRY(check_extent("W: the kernel's longer side", larger(w.h, w.w), 0));
    const Size2 kernel = window_.kernel.value_or(Size2{w.h, w.w});
    DCNOPS_TRY(weights.expect({outputs_.value_or(w.n), w.c, kernel.h, kernel.w}));
    if (bias.present()) return bias.expect({w.n});
    return needs_bias_ ? refusal("attribute bias: is set, but there is no input B") : Status{};
  }

  /// Without an attribute, the offsets' `channels` tell their groups.
  [[nodiscard]] DeformConvParams params_for(const Shape& x, const Shape& w, std::int64_t channels,
                                            std::int64_t per_point) const {
    const auto per_group = larger<std::int64_t>(per_point * w.h * w.w, 1);
    DeformConvParams params = params_;
    params.offset_groups = offset_groups_.value_or(larger<std::int64_t>(channels / per_group, 1));
    window_.apply(params, {w.h, w.w}, {x.h, x.w});
    return params;
  }

  /// The plan's error stands only if ONNX's operator would fail too.
  Result<Shape> take_output(const Result<Plan>& plan, const DeformConvParams& params,
                            const Shape& x, const Shape& w, std::size_t images,
                            Bound& bound) const {
    const Size2 size = Window::output_size(params, {w.h, w.w}, {x.h, x.w});
    const Shape y{x.n, w.n, size.h, size.w};
    if (!take_plan(plan, layout_, images, bound) && !is_defined(params, x, w, y))
      return plan.status();
    bound.output = extents_of(y, layout_);
    return y;
  }

  Window window_;
  Border border_;
  Layout layout_;
  std::optional<std::int64_t> offset_groups_, outputs_;
  bool needs_bias_;
  DeformConvParams params_;

 private:
  /// Whether ONNX's DeformConv takes these shapes.
  static bool is_defined(const DeformConvParams& p, const Shape& x, const Shape& w,
                         const Shape& y) {
    const bool groups_fit = w.size() != 0 && x.c == capped_product(w.c, p.groups) &&
                            w.n % p.groups == 0 && x.c % p.offset_groups == 0;
    const bool has_pixels = smaller(x.h, x.w) > 0 || smaller(y.h, y.w) == 0;
    return groups_fit && has_pixels && smaller(y.h, y.w) >= 0;
  }
};

template <MaskKind Mask>
class Convolution final : public ConvolutionBase {
 public:
  Convolution(Attributes& attributes, const Operators& operators)
      : ConvolutionBase(attributes, operators), make_(operators.conv) {
    params_.mask_is_logits = Mask != MaskKind::none && attributes.flag("mask_logits");
  }

  [[nodiscard]] Dimensions output_shape(const Shapes& shapes) const override {
    return output_for(shapes(0), shapes(1), shapes(weights_at));
  }

  Status bind(const Inputs& inputs, int tasks, Bound& bound) const override {
    DCNOPS_TRY(inputs[0].check_rank(4));
    DCNOPS_TRY(check_weights(inputs[weights_at], inputs[weights_at + 1]));
    DCNOPS_TRY(inputs[1].check_rank(4));
    const Shape x = inputs[0].shape(layout_);
    const Shape w = inputs[weights_at].shape(Layout::nchw);

    constexpr std::int64_t per_point = Mask == MaskKind::packed ? 3 : 2;
    const DeformConvParams params = params_for(x, w, inputs[1].shape(layout_).c, per_point);
    const auto op = make_(params, w, {{inputs[0].type(), layout_}, border_});
    const Result<Plan> plan = op ? op->plan(x, tasks) : op.status();
    // A packed mask may start inside a block, where no view can.
    const Result<Shape> y =
        take_output(plan, params, x, w, Mask == MaskKind::packed ? 1 : weights_at, bound);
    DCNOPS_TRY(y.status());

    const std::int64_t points = capped_product(params.offset_groups, w.h * w.w);
    DCNOPS_TRY(inputs[1].expect_per_pixel(*y, per_point * points, layout_));
    if (Mask == MaskKind::separate) DCNOPS_TRY(inputs[2].expect_per_pixel(*y, points, layout_));
    if (!plan) {
      bound.run = is_empty(bound.output) ? do_nothing : fallback(params, points);
      return {};
    }

    bound.packed_bytes = op->packed_bytes();
    bound.packing = params.offset_groups;  // which only the shapes may tell
    bound.pack = [op = *op](const Inputs& in, std::span<std::byte> packed) {
      return op.pack({in[weights_at].data, in[weights_at + 1].data, in[weights_at].type()}, packed);
    };
    bound.run = [op = *op, layout = layout_, points](const Run& run) {
      return op.run(tensors(run, layout, points), run.packed, run.workspace, run.executor);
    };
    return {};
  }

 private:
  static constexpr std::size_t weights_at = Mask == MaskKind::separate ? 3 : 2;

  static AnyDeformTensors tensors(const Run& run, Layout layout, std::int64_t points) {
    AnyDeformTensors t{run.inputs[0].view(layout),
                       run.inputs[1].view(layout),
                       {},
                       run.output.view<std::byte>(layout)};
    if (Mask == MaskKind::separate) t.mask = run.inputs[2].view(layout);
    if (Mask == MaskKind::packed) {
      t.mask = channel_slice(t.offset, 2 * points, points);
      t.offset = channel_slice(t.offset, 0, 2 * points);
    }
    return t;
  }

  [[nodiscard]] decltype(Bound::run) fallback(const DeformConvParams& params,
                                              std::int64_t points) const {
    return [params, points, border = border_, layout = layout_](const Run& run) {
      FloatViews floats;
      const AnyDeformTensors any = tensors(run, layout, points);
      const DeformTensors<float, Layout::nchw> t{floats.image(any.input),
                                                 floats.image(any.offset),
                                                 floats.image(any.mask),
                                                 {{}, any.output.shape}};
      const Tensor& w = run.inputs[weights_at];
      const Weights<float> weights{floats.values(w.data, w.type()), w.shape(Layout::nchw)};
      const auto bias = floats.values(run.inputs[weights_at + 1].data, w.type());
      return store(reference::deform_conv(t, weights, bias, params, border), any.output);
    };
  }

  decltype(Operators::conv) make_;
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
