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
  const auto references = as_image(t.references);
  const Index width = p.box_scale ? 4 : 2;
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
        const auto locate = [&](Index axis, Index extent) {
          const double given = at(locations, n, 2 * point + axis, 0, query);
          const auto size = static_cast<double>(extent);
          if (references.shape.c == 0) return given * size;
          const Index channel =
              (references.shape.c > width ? (&level - t.levels.data()) * width : 0) + axis;
          const double centre = at(references, n, channel, 0, query) * size;
          if (!p.box_scale) return centre + given;
          const double box = at(references, n, channel + 2, 0, query) * size;
          return centre + given * box * *p.box_scale / static_cast<double>(level.points);
        };
        const double x = locate(0, level.w);
        const double y = locate(1, level.h);
        sum.add(weights[static_cast<std::size_t>(point - first)],
                bilinear(border, {level.h, level.w}, y - 0.5, x - 0.5, pixel));
      }
    }
    return sum;
  });
}

}  // namespace dcnops::reference
