// Any of our nodes, as a layer of TNN's. It needs no LayerAcc, as it is the same on each CPU
// device.
#pragma once

#include <tnn/layer/base_layer.h>
#include <tnn/utils/data_flag_utils.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "dcnops/detail/node/runner.hpp"
#include "dcnops/detail/tnn/interpreter.hpp"
#include "dcnops/openmp.hpp"

namespace dcnops::detail::in_tnn {

inline node::Tensor tensor_of(engine::DataType type, const engine::DimsVector& dims,
                              std::byte* data) {
  std::size_t bytes = data != nullptr ? 4 : 0;
  for (const int extent : dims) bytes *= static_cast<std::size_t>(extent);
  return {type == engine::DATA_TYPE_FLOAT   ? node::Element::float32
          : type == engine::DATA_TYPE_INT32 ? node::Element::int32
                                            : node::Element::other,
          {dims.begin(), dims.end()},
          {data, bytes}};
}

inline node::Tensor tensor_of(engine::Blob& blob) {
  const engine::BlobHandle handle = blob.GetHandle();
  auto* const base = static_cast<std::byte*>(handle.base);
  return tensor_of(blob.GetBlobDesc().data_type, blob.GetBlobDesc().dims,
                   base != nullptr ? base + handle.bytes_offset : nullptr);
}

/// TNN also makes one for the network that folds constants, which wants only shapes of it.
class Layer final : public engine::BaseLayer {
 public:
  using BaseLayer::BaseLayer;

  engine::Status Init(engine::Context* /*context*/, engine::LayerParam* param,
                      engine::LayerResource* /*resource*/, std::vector<engine::Blob*>& inputs,
                      std::vector<engine::Blob*>& outputs, engine::AbstractDevice* device,
                      bool /*enable_const_folder*/) override {
    param_ = param;
    input_blobs_ = inputs;
    output_blobs_ = outputs;
    const Status status = claim_blobs(device->GetDeviceType());
    return status ? Reshape() : report(status);
  }

  /// While constants are folded, a shape may come from values, which only `Forward` has.
  engine::Status Reshape() override {
    return report(output_blobs_[0]->NeedAllocateInForward() ? Status{} : plan());
  }

  engine::Status Forward() override {
    if (runtime_model_ == engine::RUNTIME_MODE_CONST_FOLD) return report(plan());
    // TNN sets OpenMP's number of threads as each run begins.
    return report(runner_->run(inputs(), tensor_of(*output_blobs_[0]), openmp_executor()));
  }

 private:
  Status claim_blobs(engine::DeviceType device) {
    if (device != engine::DEVICE_NAIVE && device != engine::DEVICE_X86 &&
        device != engine::DEVICE_ARM)
      return node::refusal("device: must be DEVICE_X86, DEVICE_ARM or DEVICE_NAIVE");
    if (input_blobs_.empty() || output_blobs_.size() != 1)
      return node::refusal("blobs: there must be inputs and one output");
    InferOutputDataType();
    engine::Blob& output = *output_blobs_[0];
    output.GetBlobDesc().data_type = engine::DATA_TYPE_FLOAT;
    output.SetFlag(output.GetFlag() & engine::DATA_FLAG_ALLOCATE_IN_FORWARD);  // never a constant
    std::vector<engine::Blob*> blobs = input_blobs_;
    blobs.push_back(&output);
    for (engine::Blob* const blob : blobs) {
      engine::DataFormat& format = blob->GetBlobDesc().data_format;
      if (format == engine::DATA_FORMAT_AUTO) format = engine::DATA_FORMAT_NCHW;
      if (format != engine::DATA_FORMAT_NCHW && constant(*blob) == nullptr)
        return node::refusal("blob ", blob->GetBlobDesc().name, ": must be DATA_FORMAT_NCHW");
    }
    if (runtime_model_ == engine::RUNTIME_MODE_CONST_FOLD) fill_constant_blobs();
    return {};
  }

  /// The folding replaces each constant by a copy of its blob, which the layers must have filled.
  void fill_constant_blobs() {
    for (engine::Blob* const blob : input_blobs_) {
      if (const engine::RawBuffer* const buffer = constant(*blob)) {
        engine::RawBuffer& held = held_.emplace_back(*buffer);  // it shares the bytes
        blob->GetBlobDesc().dims = held.GetBufferDims();
        blob->SetHandle({held.force_to<void*>()});
      }
    }
  }

  /// A constant may change with the shapes, so the runner that holds packed ones is made anew.
  Status plan() {
    std::uint32_t constants = 0;
    for (std::size_t i = 0; i < input_blobs_.size() && i < 32; ++i)
      constants |= (constant(*input_blobs_[i]) != nullptr ? 1U : 0U) << i;
    runner_ = std::make_unique<node::Runner>();
    DCNOPS_TRY(runner_->read<float>(param_->type.substr(prefix.size()),
                                    static_cast<Param*>(param_)->attributes, constants));
    node::Ints extents;
    DCNOPS_TRY(runner_->infer(inputs(), extents));
    output_blobs_[0]->GetBlobDesc().dims.assign(extents.begin(), extents.end());
    return {};
  }

  /// Null unless the blob's values are in the model, or were folded for these shapes.
  engine::RawBuffer* constant(engine::Blob& blob) const {
    const auto found = const_resource_->find(blob.GetBlobDesc().name);
    const int changes = engine::DataFlagUtils::ChangeStatus(blob.GetFlag());
    const bool is_current = changes == engine::DATA_FLAG_CHANGE_NEVER;
    return found != const_resource_->end() && is_current ? found->second.get() : nullptr;
  }

  [[nodiscard]] node::Inputs inputs() const {
    node::Inputs tensors;
    for (engine::Blob* const blob : input_blobs_) {
      engine::RawBuffer* const buffer = constant(*blob);
      tensors.push_back(buffer == nullptr
                            ? tensor_of(*blob)
                            : tensor_of(buffer->GetDataType(), buffer->GetBufferDims(),
                                        buffer->force_to<std::byte*>()));
    }
    return tensors;
  }

  [[nodiscard]] engine::Status report(const Status& status) const {
    if (status) return {};
    const bool lacks_memory = status.code() == StatusCode::out_of_memory;
    return {lacks_memory ? engine::TNNERR_OUTOFMEMORY : engine::TNNERR_LAYER_ERR,
            param_->type + " '" + layer_name_ + "': " + status.message()};
  }

  std::unique_ptr<node::Runner> runner_;
  std::vector<engine::RawBuffer> held_;
};

}  // namespace dcnops::detail::in_tnn
