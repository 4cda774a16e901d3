// Keeps coordinates in float32 when OpenVINO computes in 16 bits, as by default it does on many
// CPUs. In bfloat16, a place on a map of 256 pixels is up to half a pixel off.
#pragma once

#include <openvino/core/node.hpp>

namespace dcnops::openvino {

void keep_precise(ov::Node& node);

/// Whatever computes the inputs of `node` but the first, back to the layers that make them from
/// features.
void keep_coordinates_precise(const ov::Node& node);

}  // namespace dcnops::openvino
