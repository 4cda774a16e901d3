#include "call.hpp"

#include <algorithm>
#include <thread>
#include <utility>

namespace dcnops::ort {
namespace {

/// The element, and its bytes.
std::pair<node::Element, std::size_t> element_of(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return {node::Element::float32, 4};
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16: return {node::Element::float16, 2};
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32: return {node::Element::int32, 4};
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return {node::Element::int64, 8};
    default: return {node::Element::other, 0};
  }
}

node::Tensor tensor_of(const OrtValue* value) {
  if (value == nullptr) return {};
  const Owned<OrtTensorTypeAndShapeInfo> info(
      query<OrtTensorTypeAndShapeInfo*>(api->GetTensorTypeAndShape, value),
      api->ReleaseTensorTypeAndShapeInfo);
  const auto [element, bytes] =
      element_of(query<ONNXTensorElementDataType>(api->GetTensorElementType, info.get()));
  // The call that gives const data is newer than our API version.
  void* const data = query<void*>(api->GetTensorMutableData, const_cast<OrtValue*>(value));
  const auto count = query<std::size_t>(api->GetTensorShapeElementCount, info.get());
  return {element, extents_of(info.get()), {static_cast<std::byte*>(data), count * bytes}};
}

/// ONNX Runtime does not tell a pool's size, and a task for each of 64 cores would cut a layer too
/// finely for a session of one thread. So the count follows the threads that turn up, with room for
/// more. Results do not depend on it.
int task_count(int threads_seen) {
  static const auto cores = static_cast<int>(
      std::clamp<unsigned>(std::thread::hardware_concurrency(), 1, Executor::max_tasks));
  return threads_seen == 0 ? cores : std::min(2 * threads_seen, cores);
}

/// Cutting a small layer in two costs a session of one thread. So once no second thread has turned
/// up in a node's first calls, only a call now and then still looks for one.
bool seems_serial(const Site& site) {
  const unsigned call = site.calls.fetch_add(1, std::memory_order_relaxed);
  return site.threads_seen.load(std::memory_order_relaxed) == 1 && call >= 16 && call % 16 != 0;
}

void raise_to(std::atomic<int>& most, int value) {
  int seen = most.load(std::memory_order_relaxed);
  while (seen < value && !most.compare_exchange_weak(seen, value, std::memory_order_relaxed)) {
  }
}

}  // namespace

Site::Site(const OrtKernelInfo* info)
    : constant_inputs(query<std::size_t>(api->KernelInfo_GetInputCount, info)) {
  for (std::size_t i = 0; i < constant_inputs.size(); ++i) {
    int is_constant = 0;
    query<const OrtValue*>(api->KernelInfoGetConstantInput_tensor, info, i, &is_constant);
    constant_inputs[i] = is_constant != 0;
  }
}

Call::Call(const Site& site, OrtKernelContext* context)
    : site_(site),
      context_(context),
      most_tasks_(task_count(site.threads_seen.load(std::memory_order_relaxed))),
      executor_(seems_serial(site) ? 1 : most_tasks_, *this),
      pool_failure_(nullptr, api->ReleaseStatus) {}

Call::~Call() {
  if (block_ != nullptr) succeeded(api->AllocatorFree(site_.allocator.get(), block_));
}

node::Inputs Call::inputs(std::size_t count) const {
  node::Inputs tensors(count);
  const auto given = query<std::size_t>(api->KernelContext_GetInputCount, context_);
  for (std::size_t i = 0; i < std::min(given, count); ++i) {
    tensors[i] = tensor_of(query<const OrtValue*>(api->KernelContext_GetInput, context_, i));
  }
  return tensors;
}

node::Tensor Call::output(const Ints& extents) const {
  const auto* value = query<OrtValue*>(api->KernelContext_GetOutput, context_, std::size_t{0},
                                       extents.data(), extents.size());
  if (value == nullptr) check(node::refusal("Y: the node has no output"));
  return tensor_of(value);
}

std::span<std::byte> Call::scratch(std::size_t bytes) {
  if (bytes == 0) return {};
  std::call_once(site_.has_allocator, [&] {
    const Owned<OrtMemoryInfo> memory(
        query<OrtMemoryInfo*>(api->CreateCpuMemoryInfo, OrtArenaAllocator, OrtMemTypeDefault),
        api->ReleaseMemoryInfo);
    site_.allocator.reset(
        query<OrtAllocator*>(api->KernelContext_GetAllocator, context_, memory.get()));
  });
  block_ = query<void*>(api->AllocatorAlloc, site_.allocator.get(), bytes);
  if (block_ == nullptr) throw std::bad_alloc();
  return {static_cast<std::byte*>(block_), bytes};
}

void Call::operator()(int count, Task task) noexcept {
  struct Fork {
    Task task;
    std::atomic<int>& threads_seen;
    std::atomic<int> running = 0;
  } fork{task, site_.threads_seen};
  const auto run = [](void* context, std::size_t index) {
    auto& self = *static_cast<Fork*>(context);
    raise_to(self.threads_seen, self.running.fetch_add(1, std::memory_order_relaxed) + 1);
    self.task(static_cast<int>(index));
    self.running.fetch_sub(1, std::memory_order_relaxed);
  };
  OrtStatus* const status =
      api->KernelContext_ParallelFor(context_, run, static_cast<std::size_t>(count), 0, &fork);
  if (status != nullptr) pool_failure_.reset(status);
}

void Call::finish() { check(pool_failure_.release()); }

}  // namespace dcnops::ort
