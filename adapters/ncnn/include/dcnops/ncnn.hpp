// dcnops as layers of ncnn. docs/ncnn.md lists their parameters.
#pragma once

#include <layer_type.h>
#include <net.h>

#include "dcnops/detail/ncnn/activation.hpp"
#include "dcnops/detail/ncnn/attention.hpp"
#include "dcnops/detail/ncnn/conv.hpp"
#include "dcnops/detail/ncnn/dcn_v3.hpp"

namespace dcnops {

struct NcnnOptions {
  bool activations = false;  ///< also replace Swish and HardSwish, which ncnn vectorises itself
};

/// Replaces DeformableConv2D, and adds the layers that ncnn lacks. Call it before `load_param`.
/// Returns 0, or ncnn's error code.
inline int register_ncnn_layers(ncnn::Net& net, const NcnnOptions& options = {}) {
  using namespace detail::in_ncnn;
  int result = 0;
  const auto add = [&](auto type, ncnn::layer_creator_func creator) {
    if (result == 0) result = net.register_custom_layer(type, creator);
  };
  add(int{ncnn::LayerType::DeformableConv2D}, create<ConvLayer>);
  if (options.activations) {
    add(int{ncnn::LayerType::Swish}, create<SwishLayer>);
    add(int{ncnn::LayerType::HardSwish}, create<HardSwishLayer>);
  }
#if NCNN_STRING
  // Stock ncnn would ignore `groups` on its own layer and be wrong. It refuses this name.
  add("dcnops.DeformConv", create<ConvLayer>);
  add("dcnops.DCNv3", create<DcnV3Layer>);
  add("dcnops.DCNv4", create<DcnV4Layer>);
  add("dcnops.DeformableAttention", create<AttentionLayer>);
#endif
  return result;
}

}  // namespace dcnops
