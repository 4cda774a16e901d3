// An owning tensor whose type, layout and strides are chosen at run time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "dcnops/core/tensors.hpp"

namespace dcnops::test {

using Index = std::int64_t;
using Memory = std::shared_ptr<std::byte>;

/// Gives exactly `bytes` bytes, aligned to `alignment` at least.
using Allocator = std::function<Memory(std::size_t bytes, std::size_t alignment)>;

/// Aligned to a cache line, as engines' tensors are.
Memory from_heap(std::size_t bytes, std::size_t alignment);

/// Bytes that start with all bits set, which is NaN in both float and half.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::size_t size, const Allocator& allocate = from_heap,
                 std::size_t alignment = 1);

  [[nodiscard]] std::span<std::byte> span() const { return {memory_.get(), size_}; }
  void poison() const;
  void cut(std::size_t bytes) { size_ -= bytes < size_ ? bytes : size_; }

 private:
  Memory memory_;
  std::size_t size_ = 0;
};

struct Storage {
  Layout layout = Layout::nchw;
  bool is_half = false;
  Index gap = 0;  // unused elements after each row, plane, pixel and image
  int channel_block = 1;
};

/// Copies share their elements.
class Tensor {
 public:
  Tensor() = default;
  Tensor(const Shape& shape, const Storage& storage, const Allocator& allocate = from_heap);

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] const Bytes& bytes() const { return bytes_; }
  [[nodiscard]] const Strides& strides() const { return strides_; }
  [[nodiscard]] bool is_half() const { return storage_.is_half; }

  /// The same memory, less its last `cut` elements, described in another way that may be wrong.
  [[nodiscard]] Tensor relabelled(const Shape& shape, const Strides& strides,
                                  std::size_t cut = 0) const;
  [[nodiscard]] Tensor reblocked(int channel_block) const;

  [[nodiscard]] float get(Index n, Index c, Index y, Index x) const;
  void set(Index n, Index c, Index y, Index x, float value) const;
  void fill(const std::function<float()>& value) const;

  /// All elements, in the order of a dense tensor of that layout.
  [[nodiscard]] std::vector<float> values(Layout order = Layout::nchw) const;
  void assign(const std::vector<float>& values, Layout order = Layout::nchw) const;

  /// Whether the gaps between the elements still hold what they started with, and the padding of
  /// the last channel block holds zeros.
  [[nodiscard]] bool gaps_intact() const;

  template <class T>
  [[nodiscard]] std::span<T> span() const {
    return {reinterpret_cast<T*>(bytes_.span().data()), bytes_.span().size() / sizeof(T)};
  }
  template <class T, Layout L>
  [[nodiscard]] View<T, L> view() const {
    return {span<T>(), shape_, stated_strides_, storage_.channel_block};
  }
  template <class T>
  [[nodiscard]] SequenceView<T> sequence() const {
    const Strides s = view<T, Layout::nhwc>().strides;
    return {span<T>(), {shape_.n, shape_.w, shape_.c}, {s.n, s.w}};
  }

 private:
  [[nodiscard]] std::size_t index(Index n, Index c, Index y, Index x) const;

  Shape shape_;
  Storage storage_;
  Strides strides_, stated_strides_;  // the latter are all zero for a dense tensor
  Bytes bytes_;
};

}  // namespace dcnops::test
