// dcnops as layers of TNN. docs/tnn.md says how to build it and to convert a model.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "dcnops/detail/tnn/layer.hpp"

#ifdef DCNOPS_TNN_ARM
#include <tnn/device/arm/arm_device.h>
#endif

namespace dcnops {

/// Registers the layers for the whole process; later calls do nothing. TNN's tables have no lock,
/// so call it before any thread loads a model. False means that another took their type's number.
inline bool register_tnn_layers() {
  using namespace detail::in_tnn;
  static const bool registered = [] {
    const auto creator = std::make_shared<engine::TypeLayerCreator<Layer>>(layer_type);
    if (!engine::GetGlobalLayerCreatorMap().emplace(layer_type, creator).second) return false;
    engine::ModelInterpreter::RegisterLayerInterpreter(layer_type, new Interpreter);
    // TNN has no call that adds a name. The table itself is not const.
    auto& names =
        const_cast<std::map<std::string, engine::LayerType>&>(engine::GetGlobalLayerTypeMap());
    for (const auto& kind : detail::node::kinds)
      names[std::string(prefix) + kind.name] = layer_type;
#ifdef DCNOPS_TNN_ARM
    // This has TNN convert from and to its blocked format around our layers.
    const engine::ImplementedLayout planar{{engine::DATA_FORMAT_NCHW}};
    engine::ArmDevice::RegisterLayerLayout(layer_type,
                                           std::make_shared<engine::ImplementedLayout>(planar));
#endif
    return true;
  }();
  return registered;
}

}  // namespace dcnops
