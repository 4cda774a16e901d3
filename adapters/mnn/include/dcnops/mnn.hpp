// dcnops as Plugin operators of MNN. docs/mnn.md says how to build it and to convert a model.
#pragma once

#include <string>

#include "dcnops/detail/mnn/activation.hpp"
#include "dcnops/detail/mnn/attention.hpp"
#include "dcnops/detail/mnn/conv.hpp"
#include "dcnops/detail/mnn/dcn_v3.hpp"
#include "dcnops/detail/mnn/kernel.hpp"

namespace dcnops {

/// Registers the operators for the whole process; later calls do nothing. MNN's registry has no
/// lock, so call it before any thread loads a model. False means that another took their names.
inline bool register_mnn_plugins() {
  using namespace detail::in_mnn;
  constexpr auto add = [](const char* type, Prepare prepare) {
    const std::string name = std::string("dcnops.") + type;
    return MNN::plugin::InferShapeKernelRegister::add(
               name, [=] { return new ShapeKernel(type, prepare); }) &&
           MNN::plugin::ComputeKernelRegistry<MNN::plugin::CPUComputeKernel>::add(
               name, [=] { return new ComputeKernel(type, prepare); });
  };
  static const bool registered =
      add("DeformableConv", prepare_conv<Mask::none>) &&
      add("DCNv2", prepare_conv<Mask::separate>) &&
      add("DCNv2Packed", prepare_conv<Mask::packed>) && add("DCNv3", prepare_aggregation<3>) &&
      add("DCNv4", prepare_aggregation<4>) && add("DeformableAttention", prepare_attention) &&
      add("Swish", prepare_swish) && add("HardSwish", prepare_hard_swish);
  return registered;
}

}  // namespace dcnops
