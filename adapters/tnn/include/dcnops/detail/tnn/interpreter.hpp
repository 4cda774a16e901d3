// Reads and writes our lines of a .tnnproto:
//   dcnops.DCNv2 NAME 5 1 x offset mask W B y pads=1:1:1:1 activation=relu
// Weights are TNN's constant blobs, so a layer has no resource.
#pragma once

#include <tnn/interpreter/tnn/layer_interpreter/abstract_layer_interpreter.h>

#include <cstddef>
#include <fstream>
#include <memory>
#include <string>
#include <string_view>

namespace dcnops::detail::in_tnn {

namespace engine = ::TNN_NS;

/// One number serves all kinds, which the type's name tells apart. No file stores it.
inline constexpr auto layer_type = static_cast<engine::LayerType>(977);
inline constexpr std::string_view prefix = "dcnops.";

struct Param final : engine::LayerParam {
  std::string attributes;  // as in written.hpp

  std::shared_ptr<engine::LayerParam> Copy() override { return std::make_shared<Param>(*this); }
};

class Interpreter final : public engine::AbstractLayerInterpreter {
 public:
  /// TNN ignores its result, so all that can fail is left to the layer.
  engine::Status InterpretProto(engine::str_arr words, int first,
                                engine::LayerParam** param) override {
    auto made = std::make_unique<Param>();
    for (auto i = static_cast<std::size_t>(first); i < words.size(); ++i)
      made->attributes += words[i] + " ";
    *param = made.release();
    return {};
  }

  engine::Status SaveProto(std::ofstream& stream, engine::LayerParam* param) override {
    stream << static_cast<Param*>(param)->attributes;
    return {};
  }

  engine::Status InterpretResource(engine::Deserializer&, engine::LayerResource**) override {
    return {};
  }

  engine::Status SaveResource(engine::Serializer&, engine::LayerParam*,
                              engine::LayerResource*) override {
    return {};
  }
};

}  // namespace dcnops::detail::in_tnn
