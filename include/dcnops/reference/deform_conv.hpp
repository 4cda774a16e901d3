// DCNv1 and v2.
#pragma once

#include <cmath>
#include <span>
#include <type_traits>

#include "dcnops/reference/sample.hpp"

namespace dcnops::reference {

template <class T, Layout L, class OffsetT>
Output deform_conv(const DeformTensors<T, L, OffsetT>& t,
                   const Weights<std::type_identity_t<T>>& weights,
                   std::span<const std::type_identity_t<T>> bias, const DeformConvParams& p,
                   Border border = Border::zero) {
  const View<const T, Layout::nchw> w{weights.data, weights.shape};
  const Index outputs = w.shape.n, group_channels = w.shape.c, kh = w.shape.h, kw = w.shape.w;
  return tabulate(t.output.shape, [&](Index n, Index o, Index ho, Index wo) {
    Sum sum;
    if (!bias.empty()) sum.add(widen(bias[static_cast<std::size_t>(o)]), {1, 1});
    for (Index local = 0; local < group_channels; ++local) {
      const Index c = o / (outputs / p.groups) * group_channels + local;
      const Index offset_group = c / (t.input.shape.c / p.offset_groups);
      for (Index i = 0; i < kh; ++i) {
        for (Index j = 0; j < kw; ++j) {
          const Index point = (offset_group * kh + i) * kw + j;
          const auto y = static_cast<double>(ho * p.stride.h - p.padding.top + i * p.dilation.h);
          const auto x = static_cast<double>(wo * p.stride.w - p.padding.left + j * p.dilation.w);
          const double dy = at(t.offset, n, 2 * point, ho, wo);
          const double dx = at(t.offset, n, 2 * point + 1, ho, wo);
          double mask = t.mask.data.empty() ? 1 : at(t.mask, n, point, ho, wo);
          if (p.mask_is_logits) mask = sigmoid(mask);
          sum.add(at(w, o, local, i, j) * mask, bilinear(border, t.input, n, c, y + dy, x + dx));
        }
      }
    }
    return activate(sum, p);
  });
}

}  // namespace dcnops::reference
