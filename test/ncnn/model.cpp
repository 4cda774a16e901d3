#include "model.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <random>

#include "dcnops/ncnn.hpp"

namespace dcnops::test {
namespace {

std::size_t plane(const ncnn::Mat& mat) {
  return static_cast<std::size_t>(std::int64_t{mat.d} * mat.h * mat.w);
}

void write_param(std::ostream& file, const Model& model) {
  const int layers = model.inputs * (model.after_a_layer ? 2 : 1) + 1;
  file << "7767517\n" << layers << ' ' << layers << '\n';
  for (int i = 0; i < model.inputs; ++i) {
    file << "Input input" << i << " 0 1 in" << i << '\n';
    // With a slope of 1, it changes no value.
    if (model.after_a_layer) file << "ReLU pass" << i << " 1 1 in" << i << " x" << i << " 0=1.0\n";
  }
  file << model.type << " subject " << model.inputs << " 1";
  for (int i = 0; i < model.inputs; ++i) file << (model.after_a_layer ? " x" : " in") << i;
  file << " out0 " << model.params << '\n';
}

}  // namespace

Floats random_floats(std::size_t count, float deviation) {
  static std::mt19937 engine(1);
  std::normal_distribution<float> normal(0, deviation);
  Floats values(count);
  for (float& value : values) value = normal(engine);
  return values;
}

std::size_t count(const ncnn::Mat& mat) { return plane(mat) * static_cast<std::size_t>(mat.c); }

ncnn::Mat filled(const ncnn::Mat& like, const Floats& values) {
  ncnn::Mat mat;
  mat.create_like(like);
  mat.fill(NAN);
  for (int c = 0; c < mat.c; ++c) {
    const float* const source = values.data() + plane(mat) * static_cast<std::size_t>(c);
    std::copy_n(source, plane(mat), mat.channel(c).row(0));
  }
  return mat;
}

ncnn::Mat random_mat(const ncnn::Mat& like, float deviation) {
  return filled(like, random_floats(count(like), deviation));
}

Floats dense(const ncnn::Mat& mat) {
  Floats values;
  for (int c = 0; c < mat.c; ++c) {
    const float* const channel = mat.channel(c);
    values.insert(values.end(), channel, channel + plane(mat));
  }
  return values;
}

bool stores_half(const ncnn::Option& options) {
  return NCNN_ARM82 != 0 && ncnn::cpu_support_arm_asimdhp() != 0 && options.use_fp16_storage &&
         !options.use_bf16_storage;
}

std::string weight_file(const Floats& weights, const Floats& bias) {
  const auto bytes = [](const Floats& values) {
    return std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  };
  const std::string float32_tag(4, '\0');
  return float32_tag + bytes(weights) + bytes(bias);
}

Network::Network(Layers layers, const ncnn::Option& options) {
  net_.opt = options;
  if (layers == Layers::ours && register_ncnn_layers(net_, {.activations = true}) != 0) {
    std::abort();
  }
}

int Network::load(const std::string& param_path, const std::string& bin_path) {
  const int result = net_.load_param(param_path.c_str());
  return result != 0 ? result : net_.load_model(bin_path.c_str());
}

int Network::load(const Model& model) {
  const std::string stem =
      std::filesystem::temp_directory_path() / ("dcnops-" + std::to_string(getpid()));
  {
    std::ofstream param(stem + ".param");
    write_param(param, model);
    std::ofstream(stem + ".bin", std::ios::binary) << model.bin;
  }
  const int result = load(stem + ".param", stem + ".bin");
  for (const char* suffix : {".param", ".bin"}) std::filesystem::remove(stem + suffix);
  return result;
}

int Network::run(const std::vector<ncnn::Mat>& inputs, ncnn::Mat& output, bool as_stored) const {
  ncnn::Extractor extractor = net_.create_extractor();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const int result = extractor.input(("in" + std::to_string(i)).c_str(), inputs[i]);
    if (result != 0) return result;
  }
  return extractor.extract("out0", output, as_stored ? 1 : 0);
}

}  // namespace dcnops::test
