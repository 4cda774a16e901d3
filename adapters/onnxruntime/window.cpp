#include "window.hpp"

#include <algorithm>

namespace dcnops::ort {
namespace {

/// [top, left, bottom, right] under each spelling that is present.
std::vector<Ints> given_paddings(Attributes& attributes) {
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
    if (name == "padding" && pads[0] == pads[1] && pads[2] == pads[3]) std::swap(pads[1], pads[2]);
    found.push_back(pads);
  }
  return found;
}

Padding read_padding(Attributes& attributes) {
  const std::vector<Ints> found = given_paddings(attributes);
  if (found.empty()) return {};
  const Ints& first = found.front();
  for (const Ints& other : found) {
    if (other == first) continue;
    fail("attribute pads: its spellings must agree, but give ", first, " and ", other);
  }
  return {first[0], first[1], first[2], first[3]};
}

std::int64_t reach(std::int64_t kernel, std::int64_t dilation) {
  return (kernel - 1) * dilation + 1;
}

}  // namespace

Window::Window(Attributes& attributes)
    : kernel(attributes.pair({"kernel", "kernel_shape", "kernel_size"})),
      stride(attributes.pair({"stride", "strides"}).value_or(Size2{})),
      dilation(attributes.pair({"dilation", "dilations"}).value_or(Size2{})),
      padding_(read_padding(attributes)) {
  // Some exporters write an empty string for NOTSET.
  const auto mode =
      attributes.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""});
  auto_pad_ = static_cast<AutoPad>(mode % 4);
  const Ints pads{padding_.top, padding_.left, padding_.bottom, padding_.right};
  if (auto_pad_ != AutoPad::not_set && pads != Ints(4, 0)) {
    fail("attribute auto_pad: contradicts the padding ", pads);
  }
}

Padding Window::padding(Size2 kernel_size, Size2 input) const {
  if (!keeps_size()) return padding_;
  const auto total = [](std::int64_t size, std::int64_t covered, std::int64_t step) {
    return std::max<std::int64_t>((size - 1) / step * step + covered - size, 0);
  };
  const std::int64_t h = total(input.h, reach(kernel_size.h, dilation.h), stride.h);
  const std::int64_t w = total(input.w, reach(kernel_size.w, dilation.w), stride.w);
  const std::int64_t odd_first = auto_pad_ == AutoPad::same_lower ? 1 : 0;
  const Size2 before{(h + odd_first) / 2, (w + odd_first) / 2};
  return {before.h, before.w, h - before.h, w - before.w};
}

Dimensions Window::output_shape(const Dimensions& input, const Dimensions& offset,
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

}  // namespace dcnops::ort
