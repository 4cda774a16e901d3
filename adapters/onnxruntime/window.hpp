// The sliding window's attributes, which DCNv1 to v4 share.
#pragma once

#include <optional>

#include "attributes.hpp"
#include "shapes.hpp"

namespace dcnops::ort {

class Window {
 public:
  explicit Window(Attributes& attributes);

  std::optional<Size2> kernel;
  Size2 stride, dilation;

  /// Sets the stride, dilation and padding. With `auto_pad`, the last depends on the sizes.
  template <class Params>
  void apply(Params& params, Size2 kernel_size, Size2 input) const {
    params.stride = stride;
    params.dilation = dilation;
    params.padding = padding(kernel_size, input);
  }

  /// All three shapes are in logical order. Sizes that cannot be worked out are the offset's.
  [[nodiscard]] Dimensions output_shape(const Dimensions& input, const Dimensions& offset,
                                        std::optional<Size2> kernel_size) const;

 private:
  enum class AutoPad { not_set, valid, same_upper, same_lower };

  [[nodiscard]] bool keeps_size() const { return auto_pad_ >= AutoPad::same_upper; }
  [[nodiscard]] Padding padding(Size2 kernel_size, Size2 input) const;

  Padding padding_;
  AutoPad auto_pad_;
};

}  // namespace dcnops::ort
