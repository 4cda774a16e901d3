#include "support/tensor.hpp"

#include <algorithm>
#include <new>
#include <stdexcept>

#include "dcnops/reference/tensor.hpp"

namespace dcnops::test {
namespace {

constexpr std::byte poison_byte{0xff};

std::size_t element_bytes(const Storage& storage) { return storage.is_half ? 2 : 4; }

Index padded_channels(const Shape& s, const Storage& storage) {
  return (s.c + storage.channel_block - 1) / storage.channel_block * storage.channel_block;
}

/// The shape that a tensor's strides go with.
Shape in_blocks(const Shape& s, const Storage& storage) {
  return {s.n, padded_channels(s, storage) / storage.channel_block, s.h,
          s.w * storage.channel_block};
}

Strides strides_with_gaps(const Shape& shape, const Storage& storage) {
  const Shape s = in_blocks(shape, storage);
  const Index gap = storage.gap;
  if (storage.layout == Layout::nchw) {
    const Index plane = s.h * (s.w + gap) + gap;
    return {s.c * plane + gap, plane, s.w + gap, 1};
  }
  const Index row = s.w * (s.c + gap) + gap;
  return {s.h * row + gap, 1, row, s.c + gap};
}

std::size_t offset_of(const Strides& s, Index n, Index c, Index y, Index x) {
  return static_cast<std::size_t>(n * s.n + c * s.c + y * s.h + x * s.w);
}

}  // namespace

Memory from_heap(std::size_t bytes, std::size_t /*alignment*/) {
  constexpr std::align_val_t line{64};
  return {static_cast<std::byte*>(::operator new(bytes, line)),
          [](std::byte* memory) { ::operator delete(memory, line); }};
}

Bytes::Bytes(std::size_t size, const Allocator& allocate, std::size_t alignment)
    : memory_(allocate(size, alignment)), size_(size) {
  poison();
}

void Bytes::poison() const { std::fill_n(memory_.get(), size_, poison_byte); }

Tensor::Tensor(const Shape& shape, const Storage& storage, const Allocator& allocate)
    : shape_(shape), storage_(storage), strides_(strides_with_gaps(shape, storage)) {
  const std::size_t elements =
      shape.size() == 0
          ? 0
          : index(shape.n - 1, padded_channels(shape, storage) - 1, shape.h - 1, shape.w - 1) + 1;
  bytes_ = Bytes(elements * element_bytes(storage), allocate, element_bytes(storage));
  if (storage.gap != 0) stated_strides_ = strides_;
}

Tensor Tensor::relabelled(const Shape& shape, const Strides& strides, std::size_t cut) const {
  Tensor result = *this;
  result.shape_ = shape;
  result.strides_ = result.stated_strides_ = strides;
  result.bytes_.cut(cut * element_bytes(storage_));
  return result;
}

Tensor Tensor::reblocked(int channel_block) const {
  Tensor result = *this;
  result.storage_.channel_block = channel_block;
  return result;
}

std::size_t Tensor::index(Index n, Index c, Index y, Index x) const {
  const Strides s = strides_ == Strides{}
                        ? dense_strides(storage_.layout, in_blocks(shape_, storage_))
                        : strides_;
  const Index block = storage_.channel_block;
  return offset_of(s, n, c / block, y, x * block + c % block);
}

float Tensor::get(Index n, Index c, Index y, Index x) const {
  const std::size_t i = index(n, c, y, x);
  return storage_.is_half ? static_cast<float>(span<half>()[i]) : span<float>()[i];
}

void Tensor::set(Index n, Index c, Index y, Index x, float value) const {
  if (storage_.is_half) {
    span<half>()[index(n, c, y, x)] = half(value);
  } else {
    span<float>()[index(n, c, y, x)] = value;
  }
}

void Tensor::fill(const std::function<float()>& value) const {
  reference::for_each_element(shape_, [&](auto... at) { set(at..., value()); });
}

std::vector<float> Tensor::values(Layout order) const {
  std::vector<float> result(shape_.size());
  if (result.empty()) return result;  // whose other extents may be huge
  const Strides dense = dense_strides(order, shape_);
  reference::for_each_element(shape_,
                              [&](auto... at) { result[offset_of(dense, at...)] = get(at...); });
  return result;
}

void Tensor::assign(const std::vector<float>& values, Layout order) const {
  if (values.size() != shape_.size()) throw std::length_error("assign: wrong number of values");
  const Strides dense = dense_strides(order, shape_);
  reference::for_each_element(shape_,
                              [&](auto... at) { set(at..., values[offset_of(dense, at...)]); });
}

bool Tensor::gaps_intact() const {
  std::vector<std::byte> rest(bytes_.span().begin(), bytes_.span().end());
  const std::size_t size = element_bytes(storage_);
  const Shape padded{shape_.n, padded_channels(shape_, storage_), shape_.h, shape_.w};
  bool is_cleared = true;
  reference::for_each_element(padded, [&](Index n, Index c, Index y, Index x) {
    if (c >= shape_.c && get(n, c, y, x) != 0) is_cleared = false;
    std::fill_n(&rest[index(n, c, y, x) * size], size, poison_byte);
  });
  return is_cleared &&
         std::all_of(rest.begin(), rest.end(), [](std::byte b) { return b == poison_byte; });
}

}  // namespace dcnops::test
