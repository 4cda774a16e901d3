// DeformableConv, DCNv2 and DCNv2Packed.
#include <algorithm>
#include <map>
#include <mutex>

#include "dcnops/deform_conv.hpp"
#include "node.hpp"
#include "window.hpp"

namespace dcnops::ort {
namespace {

enum class Mask { none, separate, packed };

/// `count` channels of a dense view.
template <class T, Layout L>
View<T, L> channel_slice(const View<T, L>& view, std::int64_t first, std::int64_t count) {
  const Shape shape{view.shape.n, count, view.shape.h, view.shape.w};
  if (view.data.empty()) return {{}, shape};
  const Strides strides = dense_strides(L, view.shape);
  return {view.data.subspan(static_cast<std::size_t>(first * strides.c)), shape, strides};
}

/// Constant weights, packed by the first call. The packing depends on the number of offset groups,
/// which only a call's shapes may tell.
class PackedWeights {
 public:
  template <class Pack>
  std::span<const std::byte> get(std::int64_t offset_groups, std::size_t bytes, Pack pack) {
    const std::scoped_lock lock(mutex_);
    std::vector<Line>& kept = by_offset_groups_[offset_groups];
    if (kept.empty()) {
      std::vector<Line> lines(bytes / sizeof(Line) + 1);
      pack(std::as_writable_bytes(std::span(lines)));
      kept = std::move(lines);
    }
    return std::as_bytes(std::span(kept));
  }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };

  std::mutex mutex_;
  std::map<std::int64_t, std::vector<Line>> by_offset_groups_;
};

class Convolution final : public Node {
 public:
  Convolution(Attributes& attributes, Mask mask)
      : mask_(mask),
        window_(attributes),
        border_(attributes.border()),
        layout_(attributes.layout(Layout::nchw)),
        offset_groups_(
            attributes.number({"offset_group", "offset_groups", "deform_group", "deform_groups",
                               "deformable_group", "deformable_groups"})),
        outputs_(attributes.number({"out_channels"})),
        needs_bias_(attributes.flag("bias")) {
    params_.groups = attributes.number({"group", "groups"}).value_or(1);
    params_.mask_is_logits = mask != Mask::none && attributes.flag("mask_logits");
    attributes.activation(params_);
    if (layout_ == Layout::nchw) attributes.choice("data_format", {"NCHW"});
    // Has the core check the activation now, as the model loads.
    check(make_deform_conv<float, Layout::nchw>(params_, {params_.groups, 1, 1, 1}));
  }

  [[nodiscard]] Dimensions output_shape(const Shapes& shapes) const override {
    const Dimensions w = shapes.input(weights_index(), 4);
    const auto kernel =
        w[2].is_usable() && w[3].is_usable() ? Size2{w[2].size, w[3].size} : window_.kernel;
    Dimensions output = window_.output_shape(from_layout(layout_, shapes.input(0, 4)),
                                             from_layout(layout_, shapes.input(1, 4)), kernel);
    output[1] = w[0];
    return to_layout(layout_, output);
  }

  void run(Call& call) const override {
    const Tensor x = call.input(0, "X");
    x.with_type(layout_, [&]<class T, Layout L>() { run_as(call, x.view<const T, L>()); });
  }

 private:
  [[nodiscard]] std::size_t weights_index() const { return mask_ == Mask::separate ? 3 : 2; }

  /// The weights' shape, checked against the attributes that repeat it and against the bias.
  [[nodiscard]] Shape checked_shape(const Tensor& weights,
                                    const std::optional<Tensor>& bias) const {
    const Shape w = weights.shape(Layout::nchw);
    const Size2 kernel = window_.kernel.value_or(Size2{w.h, w.w});
    weights.expect({outputs_.value_or(w.n), w.c, kernel.h, kernel.w});
    if (bias) bias->expect({w.n});
    if (!bias && needs_bias_) fail("attribute bias: is set, but there is no input B");
    return w;
  }

  template <class T, Layout L>
  void run_as(Call& call, const View<const T, L>& x) const {
    const Tensor offset = call.input(1, mask_ == Mask::packed ? "offset_mask" : "offset");
    const Tensor weights = call.input(weights_index(), "W");
    const std::optional<Tensor> bias = call.optional_input(weights_index() + 1, "B");
    const Shape w = checked_shape(weights, bias);

    const std::int64_t per_point = mask_ == Mask::packed ? 3 : 2;
    const std::int64_t per_group = std::max<std::int64_t>(per_point * w.h * w.w, 1);
    DeformConvParams params = params_;
    params.offset_groups =
        offset_groups_.value_or(std::max<std::int64_t>(offset.shape(L).c / per_group, 1));
    window_.apply(params, {w.h, w.w}, {x.shape.h, x.shape.w});
    const auto op = check(
        with_border(border_, [&]<Border B>() { return make_deform_conv<T, L, B>(params, w); }));
    const Plan plan = check(op.plan(x.shape, call.executor().tasks()));

    const std::int64_t points = params.offset_groups * w.h * w.w;
    DeformTensors<T, L> tensors{x, offset.per_pixel<T, L>(plan.output, per_point * points)};
    if (mask_ == Mask::separate) {
      tensors.mask = call.input(2, "mask").per_pixel<T, L>(plan.output, points);
    } else if (mask_ == Mask::packed) {
      tensors.mask = channel_slice(tensors.offset, 2 * points, points);
      tensors.offset = channel_slice(tensors.offset, 0, 2 * points);
    }
    tensors.output = call.output(extents_of(plan.output, L)).template view<T, L>();

    const auto pack = [&](std::span<std::byte> memory) {
      const auto biases = bias ? bias->span<const T>() : std::span<const T>{};
      check(op.pack(weights.span<const T>(), biases, memory));
      return memory;
    };
    const bool constant =
        call.is_constant(weights_index()) && (!bias || call.is_constant(weights_index() + 1));
    const std::span<const std::byte> packed =
        constant ? packed_.get(params.offset_groups, op.packed_bytes(), pack)
                 : pack(call.scratch(op.packed_bytes()));
    check(op.run(tensors, packed, call.scratch(plan.workspace_bytes), call.executor()));
  }

  Mask mask_;
  Window window_;
  Border border_;
  Layout layout_;
  std::optional<std::int64_t> offset_groups_, outputs_;
  bool needs_bias_;
  DeformConvParams params_;
  mutable PackedWeights packed_;
};

}  // namespace

std::unique_ptr<Node> make_v1_node(Attributes& attributes) {
  return std::make_unique<Convolution>(attributes, Mask::none);
}

std::unique_ptr<Node> make_v2_node(Attributes& attributes) {
  return std::make_unique<Convolution>(attributes, Mask::separate);
}

std::unique_ptr<Node> make_packed_v2_node(Attributes& attributes) {
  return std::make_unique<Convolution>(attributes, Mask::packed);
}

}  // namespace dcnops::ort
