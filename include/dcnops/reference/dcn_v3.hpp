// DCNv3 and v4.
#pragma once

#include <cstddef>
#include <vector>

#include "dcnops/reference/sample.hpp"

namespace dcnops::reference {

/// The kernel's cells, (row, column), in the order of their offsets: column by column.
inline std::vector<Size2> kernel_cells(const DcnV3Params& p) {
  std::vector<Size2> cells;
  for (Index j = 0; j < p.kernel.w; ++j) {
    for (Index i = 0; i < p.kernel.h; ++i) {
      if (!p.remove_center || i != p.kernel.h / 2 || j != p.kernel.w / 2) cells.push_back({i, j});
    }
  }
  return cells;
}

/// `packed` is v4's order, in which `t.offset` and `t.mask` are the same tensor.
template <class T, Layout L, class OffsetT>
Output dcn_v3_or_v4(const DeformTensors<T, L, OffsetT>& t, const DcnV3Params& p, Border border,
                    bool packed) {
  const std::vector<Size2> cells = kernel_cells(p);
  const auto points = static_cast<Index>(cells.size());
  const Size2 centre{p.dilation.h * (p.kernel.h - 1) / 2, p.dilation.w * (p.kernel.w - 1) / 2};
  std::vector<double> mask(cells.size(), 1);
  return tabulate(t.output.shape, [&](Index n, Index c, Index ho, Index wo) {
    const Index group = c / (t.input.shape.c / p.groups);
    Index offset_channel = (packed ? 3 : 2) * points * group;
    Index mask_channel = packed ? offset_channel + 2 * points : points * group;
    if (!t.mask.data.empty()) {
      for (double& value : mask) value = at(t.mask, n, mask_channel++, ho, wo);
    }
    if (p.softmax) softmax(mask);
    Sum sum;
    for (std::size_t k = 0; k < cells.size(); ++k) {
      const double dx = at(t.offset, n, offset_channel++, ho, wo);
      const double dy = at(t.offset, n, offset_channel++, ho, wo);
      const double y =
          static_cast<double>(ho * p.stride.h - p.padding.top + centre.h) +
          p.offset_scale * (static_cast<double>(cells[k].h * p.dilation.h - centre.h) + dy);
      const double x =
          static_cast<double>(wo * p.stride.w - p.padding.left + centre.w) +
          p.offset_scale * (static_cast<double>(cells[k].w * p.dilation.w - centre.w) + dx);
      sum.add(mask[k], bilinear(border, t.input, n, c, y, x));
    }
    return activate(sum, p);
  });
}

template <class T, Layout L, class OffsetT>
Output dcn_v3(const DeformTensors<T, L, OffsetT>& t, const DcnV3Params& p,
              Border border = Border::zero) {
  return dcn_v3_or_v4(t, p, border, false);
}

template <class T, Layout L, class OffsetT>
Output dcn_v4(const DcnV4Tensors<T, L, OffsetT>& t, const DcnV3Params& p,
              Border border = Border::zero) {
  const DeformTensors<T, L, OffsetT> both{t.input, t.offset_mask, t.offset_mask, t.output};
  return dcn_v3_or_v4(both, p, border, true);
}

}  // namespace dcnops::reference
