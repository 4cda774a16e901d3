// DCNv1 and v2.
#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <vector>

#include "dcnops/reference/sample.hpp"

namespace dcnops::reference {

/// The masked samples of one output pixel, by channel, kernel row and kernel column.
template <class T, Layout L, class OffsetT>
std::vector<Sum> conv_samples(const DeformTensors<T, L, OffsetT>& t, Size2 kernel,
                              const DeformConvParams& p, Border border, Index n, Index ho,
                              Index wo) {
  std::vector<Sum> samples;
  for_each_element({1, t.input.shape.c, kernel.h, kernel.w}, [&](Index, Index c, Index i, Index j) {
    const Index offset_group = c / (t.input.shape.c / p.offset_groups);
    const Index point = (offset_group * kernel.h + i) * kernel.w + j;
    const double y = static_cast<double>(ho * p.stride.h - p.padding.top + i * p.dilation.h) +
                     at(t.offset, n, 2 * point, ho, wo);
    const double x = static_cast<double>(wo * p.stride.w - p.padding.left + j * p.dilation.w) +
                     at(t.offset, n, 2 * point + 1, ho, wo);
    const double mask = t.mask.data.empty() ? 1 : at(t.mask, n, point, ho, wo);
    samples.emplace_back().add(p.mask_is_logits ? sigmoid(mask) : mask,
                               bilinear(border, t.input, n, c, y, x));
  });
  return samples;
}

template <class T, Layout L, class OffsetT>
Output deform_conv(const DeformTensors<T, L, OffsetT>& t,
                   const Weights<std::type_identity_t<T>>& weights,
                   std::span<const std::type_identity_t<T>> bias, const DeformConvParams& p,
                   Border border = Border::zero) {
  const Shape& shape = t.output.shape;
  const auto outputs = static_cast<std::size_t>(shape.c);
  const std::size_t group_outputs = outputs / static_cast<std::size_t>(p.groups);
  const std::size_t depth = weights.shape.size() / outputs;
  Output output{shape, std::vector<Sum>(shape.size())};
  const View<Sum, Layout::nchw> y{output.sums, shape};
  for_each_element({shape.n, 1, shape.h, shape.w}, [&](Index n, Index, Index ho, Index wo) {
    const std::vector<Sum> samples =
        conv_samples(t, {weights.shape.h, weights.shape.w}, p, border, n, ho, wo);
    for (std::size_t o = 0; o < outputs; ++o) {
      const std::size_t first = o / group_outputs * depth;
      Sum sum;
      if (!bias.empty()) sum.add(widen(bias[o]), {1, 1});
      for (std::size_t k = 0; k < depth; ++k) {
        sum.add(widen(weights.data[o * depth + k]), samples[first + k]);
      }
      element(y, n, static_cast<Index>(o), ho, wo) = activate(sum, p);
    }
  });
  return output;
}

}  // namespace dcnops::reference
