// Multi-scale deformable attention.
#pragma once

#include <cstddef>
#include <vector>

#include "dcnops/reference/sample.hpp"

namespace dcnops::reference {

/// The output's shape is (n, c, 1, queries).
template <class T, class OffsetT>
Output deform_attention(const AttentionTensors<T, OffsetT>& t, const DeformAttentionParams& p,
                        Border border = Border::zero) {
  const auto value = as_image(t.value);
  const auto locations = as_image(t.locations);
  const Index points = t.weights.shape.c / p.heads;
  std::vector<double> weights(static_cast<std::size_t>(points));
  return tabulate(as_image(t.output).shape, [&](Index n, Index c, Index, Index query) {
    const Index first = c / (value.shape.c / p.heads) * points;
    Index point = first;
    for (double& weight : weights) weight = at(as_image(t.weights), n, point++, 0, query);
    if (p.softmax) softmax(weights);
    Sum sum;
    point = first;
    for (const Level& level : t.levels) {
      const auto pixel = [&](Index row, Index column) {
        return at(value, n, c, 0, level.start + row * level.w + column);
      };
      for (const Index end = point + level.points; point < end; ++point) {
        const double x = at(locations, n, 2 * point, 0, query) * static_cast<double>(level.w);
        const double y = at(locations, n, 2 * point + 1, 0, query) * static_cast<double>(level.h);
        sum.add(weights[static_cast<std::size_t>(point - first)],
                bilinear(border, {level.h, level.w}, y - 0.5, x - 0.5, pixel));
      }
    }
    return sum;
  });
}

}  // namespace dcnops::reference
