// A whole DCNv1 or v2 module.
#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <vector>

#include "dcnops/reference/deform_conv.hpp"

namespace dcnops::reference {

/// A plain convolution with the window of `p`, in one group, onto a map of this size.
template <class T, Layout L>
Output offset_conv(const View<const T, L>& input, const Weights<T>& weights,
                   std::span<const T> bias, const DeformConvParams& p, Size2 map) {
  const Shape& w = weights.shape;
  const View<const T, Layout::nchw> filter{weights.data, w};
  return tabulate({input.shape.n, w.n, map.h, map.w}, [&](Index n, Index o, Index ho, Index wo) {
    Sum sum;
    if (!bias.empty()) sum.add(widen(bias[static_cast<std::size_t>(o)]), {1, 1});
    for_each_element({1, w.c, w.h, w.w}, [&](Index, Index c, Index i, Index j) {
      const Index y = ho * p.stride.h - p.padding.top + i * p.dilation.h;
      const Index x = wo * p.stride.w - p.padding.left + j * p.dilation.w;
      const bool inside = y >= 0 && y < input.shape.h && x >= 0 && x < input.shape.w;
      const double value = inside ? at(input, n, c, y, x) : 0;
      sum.add(at(filter, o, c, i, j), {value, std::abs(value)});
    });
    return sum;
  });
}

/// The offsets and the mask's logits are rounded to float between the two layers.
template <class T, Layout L>
Output deform_module(const ModuleTensors<T, L>& t,
                     const Weights<std::type_identity_t<T>>& offset_weights,
                     std::span<const std::type_identity_t<T>> offset_bias,
                     const Weights<std::type_identity_t<T>>& weights,
                     std::span<const std::type_identity_t<T>> bias, const DeformConvParams& p,
                     Border border = Border::zero) {
  const Shape& y = t.output.shape;
  const Output made = offset_conv(t.input, offset_weights, offset_bias, p, {y.h, y.w});
  const Index points = p.offset_groups * weights.shape.h * weights.shape.w;
  const Shape offset_shape{y.n, 2 * points, y.h, y.w};
  const Shape mask_shape{y.n, p.mask_is_logits ? points : 0, y.h, y.w};
  std::vector<float> offset(offset_shape.size()), mask(mask_shape.size());
  auto sum = made.sums.begin();
  for_each_element(made.shape, [&](Index n, Index c, Index ho, Index wo) {
    const bool is_mask = c >= 2 * points;
    const View<float, L> to{is_mask ? mask : offset, is_mask ? mask_shape : offset_shape};
    element(to, n, is_mask ? c - 2 * points : c, ho, wo) = static_cast<float>(sum++->value);
  });
  return deform_conv(
      DeformTensors<T, L, float>{t.input, {offset, offset_shape}, {mask, mask_shape}, t.output},
      weights, bias, p, border);
}

}  // namespace dcnops::reference
