// What our layers share: error reporting and memory.
#pragma once

#include <layer.h>

#include <climits>
#include <cstddef>
#include <new>
#include <span>
#include <vector>

#include "dcnops/detail/base/error.hpp"
#include "dcnops/detail/ncnn/threads.hpp"

namespace dcnops::detail::in_ncnn {

template <class Layer>
ncnn::Layer* create(void* /*userdata*/) {
  return new (std::nothrow) Layer;
}

/// Logs a failure, and returns ncnn's code for it.
inline int report([[maybe_unused]] const ncnn::Layer& layer, const Status& status) {
  if (status) return 0;
#if NCNN_STRING
  NCNN_LOGE("dcnops: layer %s: %s", layer.name.c_str(), status.message());
#else
  NCNN_LOGE("dcnops: %s", status.message());
#endif
  return status.code() == StatusCode::out_of_memory ? -100 : -1;
}

/// Has a Net leave the inputs as they are. Older ones first give them their own choice of packing.
template <class Layer>
void take_any_packing(Layer& layer) {
  layer.support_packing = true;
  if constexpr (requires { layer.support_any_packing; }) layer.support_any_packing = true;
}

/// Raw memory from one of ncnn's allocators.
class Memory {
 public:
  Status allocate(const char* name, std::size_t bytes, ncnn::Allocator* allocator) {
    // A Mat counts its elements in an int, so large ones let it pass 2 GB.
    constexpr std::size_t block = 256;
    const std::size_t blocks = bytes / block + 1;
    mat_.release();
    if (blocks <= INT_MAX) mat_.create(static_cast<int>(blocks), block, allocator);
    if (!mat_.empty()) return {};
    return error(StatusCode::out_of_memory, name, ": could not allocate ", bytes, " bytes");
  }

  [[nodiscard]] std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(mat_.data), mat_.empty() ? 0 : mat_.total() * mat_.elemsize};
  }

 private:
  ncnn::Mat mat_;
};

/// A layer of several inputs and one output, whose steps return a Status.
class Layer : public ncnn::Layer {
 public:
  int load_param(const ncnn::ParamDict& pd) final { return report(*this, configure(pd)); }

  using ncnn::Layer::forward;
  int forward(const std::vector<ncnn::Mat>& inputs, std::vector<ncnn::Mat>& outputs,
              const ncnn::Option& opt) const final {
    if (outputs.size() == 1) return report(*this, run(inputs, outputs[0], opt));
    return report(*this, error(StatusCode::invalid_argument,
                               "blobs: there must be 1 output, but there are ", outputs.size()));
  }

 private:
  virtual Status configure(const ncnn::ParamDict& pd) = 0;
  virtual Status run(std::span<const ncnn::Mat> inputs, ncnn::Mat& output,
                     const ncnn::Option& opt) const = 0;
};

}  // namespace dcnops::detail::in_ncnn
