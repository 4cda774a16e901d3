// dcnops as Plugin operators of MNN. docs/mnn.md says how to build it and to convert a model.
#pragma once

#include <algorithm>
#include <iterator>
#include <string>

#include "dcnops/detail/mnn/kernel.hpp"

namespace dcnops {

/// Registers the operators for the whole process; later calls do nothing. MNN's registry has no
/// lock, so call it before any thread loads a model. False means that another took their names.
inline bool register_mnn_plugins() {
  using namespace detail::in_mnn;
  constexpr auto add = [](const detail::node::Kind& kind) {
    const std::string name = std::string("dcnops.") + kind.name;
    return MNN::plugin::InferShapeKernelRegister::add(name,
                                                      [&kind] { return new ShapeKernel(kind); }) &&
           MNN::plugin::ComputeKernelRegistry<MNN::plugin::CPUComputeKernel>::add(
               name, [&kind] { return new ComputeKernel(kind); });
  };
  static const bool registered =
      std::all_of(std::begin(detail::node::kinds), std::end(detail::node::kinds), add);
  return registered;
}

}  // namespace dcnops
