// The sliding window's attributes, which DCNv1 to v4 share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "dcnops/detail/base/numbers.hpp"
#include "dcnops/detail/node/attributes.hpp"
#include "dcnops/detail/node/dimension.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

class Window {
 public:
  explicit Window(Attributes& attributes)
      : kernel(attributes.pair({"kernel", "kernel_shape", "kernel_size"})),
        stride(attributes.pair({"stride", "strides"}).value_or(Size2{})),
        dilation(attributes.pair({"dilation", "dilations"}).value_or(Size2{})) {
    const Ints pads = read_padding(attributes);
    padding_ = {pads[0], pads[1], pads[2], pads[3]};
    // Some exporters write an empty string for NOTSET.
    const int mode =
        attributes.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""}, 0);
    auto_pad_ = static_cast<AutoPad>(mode % 4);
    if (auto_pad_ != AutoPad::not_set && pads != Ints(4, 0)) {
      attributes.fail("attribute auto_pad: contradicts the padding ", pads);
    }
  }

  std::optional<Size2> kernel;
  Size2 stride, dilation;

  /// Sets the stride, dilation and padding. With `auto_pad`, the last depends on the sizes.
  template <class Params>
  void apply(Params& params, Size2 kernel_size, Size2 input) const {
    params.stride = stride;
    params.dilation = dilation;
    params.padding = keeps_size() ? same_padding(kernel_size, input) : padding_;
  }

  /// The output's size for applied `params`. As in ONNX Runtime, the division rounds towards zero,
  /// so a window may overhang an input by less than its stride.
  template <class Params>
  static Size2 output_size(const Params& params, Size2 kernel_size, Size2 input) {
    const auto slide = [&](std::int64_t Size2::*axis, std::int64_t pads) {
      const std::int64_t covered = reach(kernel_size.*axis, params.dilation.*axis);
      return (input.*axis + pads - covered) / params.stride.*axis + 1;
    };
    const Padding& pad = params.padding;
    return {slide(&Size2::h, pad.top + pad.bottom), slide(&Size2::w, pad.left + pad.right)};
  }

  /// All three shapes are in logical order. Sizes that cannot be worked out are the offset's.
  [[nodiscard]] Dimensions output_shape(const Dimensions& input, const Dimensions& offset,
                                        std::optional<Size2> kernel_size) const {
    const auto slide = [&](const Dimension& size, std::int64_t Size2::*axis, std::int64_t pads) {
      if (!keeps_size() && !kernel_size) return Dimension{};
      const std::int64_t lost =
          keeps_size() ? 0 : reach(*kernel_size.*axis, dilation.*axis) - 1 - pads;
      if (lost == 0 && stride.*axis == 1) return size;
      if (!size.is_usable() || size.size <= lost) return Dimension{};
      return Dimension{(size.size - lost - 1) / stride.*axis + 1};
    };
    return {input[0].or_else(offset[0]), input[1],
            slide(input[2], &Size2::h, padding_.top + padding_.bottom).or_else(offset[2]),
            slide(input[3], &Size2::w, padding_.left + padding_.right).or_else(offset[3])};
  }

 private:
  enum class AutoPad { not_set, valid, same_upper, same_lower };

  static std::int64_t reach(std::int64_t size, std::int64_t spacing) {
    return (size - 1) * spacing + 1;
  }

  /// [top, left, bottom, right], on which all spellings must agree.
  static Ints read_padding(Attributes& attributes) {
    std::vector<Ints> found;
    for (const std::string name : {"pads", "pad", "padding"}) {
      Ints pads = attributes.ints({name.c_str()}, 0);
      if (pads.size() != 4) {
        const auto pair =
            name == "pads" && pads.empty() ? std::nullopt : attributes.pair({name.c_str()}, 0);
        if (pair) found.push_back({pair->h, pair->w, pair->h, pair->w});
        continue;
      }
      // mmdeploy writes `padding` as [h, h, w, w].
      if (name == "padding" && pads[0] == pads[1] && pads[2] == pads[3])
        std::swap(pads[1], pads[2]);
      found.push_back(pads);
    }
    for (const Ints& other : found) {
      if (other == found[0]) continue;
      attributes.fail("attribute pads: its spellings must agree, but give ", found[0], " and ",
                      other);
    }
    return found.empty() ? Ints(4, 0) : found[0];
  }

  [[nodiscard]] bool keeps_size() const { return auto_pad_ >= AutoPad::same_upper; }

  [[nodiscard]] Padding same_padding(Size2 kernel_size, Size2 input) const {
    const auto total = [](std::int64_t size, std::int64_t covered, std::int64_t step) {
      return larger<std::int64_t>((size - 1) / step * step + covered - size, 0);
    };
    const std::int64_t h = total(input.h, reach(kernel_size.h, dilation.h), stride.h);
    const std::int64_t w = total(input.w, reach(kernel_size.w, dilation.w), stride.w);
    const std::int64_t odd_first = auto_pad_ == AutoPad::same_lower ? 1 : 0;
    const Size2 before{(h + odd_first) / 2, (w + odd_first) / 2};
    return {before.h, before.w, h - before.h, w - before.w};
  }

  Padding padding_;
  AutoPad auto_pad_;
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
