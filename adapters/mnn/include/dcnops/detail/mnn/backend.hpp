// Memory and threads from MNN's CPU backend.
#pragma once

#include <algorithm>
#include <backend/cpu/CPUBackend.hpp>
#include <climits>
#include <cstddef>
#include <memory>
#include <span>

#include "dcnops/detail/mnn/tensors.hpp"
#include "dcnops/openmp.hpp"

namespace dcnops::detail::in_mnn {

/// Bytes from the backend. Their address is known only once the whole graph has been resized.
class Buffer {
 public:
  Status acquire(MNN::Backend& backend, const char* name, std::size_t bytes,
                 MNN::Backend::StorageType storage) {
    tensor_.reset();
    if (bytes == 0) return {};
    if (bytes > INT_MAX) {
      return error(StatusCode::too_large, name, ": needs ", bytes,
                   " bytes, but MNN's buffers end at 2 GB");
    }
    tensor_.reset(MNN::Tensor::createDevice<std::uint8_t>({static_cast<int>(bytes)}));
    if (!backend.onAcquireBuffer(tensor_.get(), storage)) {
      return error(StatusCode::out_of_memory, name, ": could not allocate ", bytes, " bytes");
    }
    // This lets later operators have the same memory. It stays ours while we run.
    if (storage == MNN::Backend::DYNAMIC) backend.onReleaseBuffer(tensor_.get(), storage);
    return {};
  }

  [[nodiscard]] std::span<std::byte> bytes() const { return tensor_of(tensor_.get(), {}).data; }

 private:
  std::unique_ptr<MNN::Tensor> tensor_;
};

/// The backend's own fields for this move with MNN's build options, so measure what it gives one
/// float, and one block of them.
inline Result<Storage> storage_of(MNN::Backend& backend) {
  const auto bytes_of_one = [&](MNN::Tensor::DimensionType order) -> std::size_t {
    const std::unique_ptr<MNN::Tensor> probe(MNN::Tensor::createDevice<float>({1, 1, 1, 1}, order));
    if (!backend.onAcquireBuffer(probe.get(), MNN::Backend::STATIC)) return 0;
    const auto* const memory = MNN::TensorUtils::getDescribeOrigin(probe.get())->mem.get();
    return to_size(static_cast<const MNN::CPUMemObj*>(memory)->getSize());
  };
  const std::size_t value = bytes_of_one(MNN::Tensor::CAFFE);
  const std::size_t block = bytes_of_one(MNN::Tensor::CAFFE_C4);
  if (value == 0 || block == 0)
    return error(StatusCode::out_of_memory, "precision: could not allocate one float");
  const bool is_float = value == sizeof(float);
  const auto precision = static_cast<MNN::CPUBackend&>(backend).precisionMode();
  if (!is_float && precision != MNN::BackendConfig::Precision_Low) {
    return error(StatusCode::invalid_argument,
                 "precision: this backend stores bfloat16; use Precision_Normal or Precision_Low");
  }
  return Storage{is_float ? node::Element::float32 : node::Element::float16,
                 static_cast<int>(block / value)};
}

/// MNN's pool where it was built with one, and otherwise OpenMP, which it then uses too.
class Threads {
 public:
  explicit Threads(MNN::Backend& backend) : backend_(static_cast<MNN::CPUBackend&>(backend)) {}

  [[nodiscard]] int count() const { return std::max(backend_.threadNumber(), 1); }

#ifdef MNN_USE_THREAD_POOL
  [[nodiscard]] Executor executor(int tasks) { return {tasks, *this}; }

  void operator()(int tasks, Task task) const {
    MNN::ThreadPool::TASK work{task, tasks};
    backend_.enqueue(work);
  }
#else
  [[nodiscard]] Executor executor(int tasks) { return openmp_executor(tasks); }
#endif

 private:
  MNN::CPUBackend& backend_;
};

}  // namespace dcnops::detail::in_mnn
