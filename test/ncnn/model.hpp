// Real .param and .bin files, run through a real Net.
#pragma once

#include <net.h>

#include <string>
#include <vector>

namespace dcnops::test {

using Floats = std::vector<float>;

/// The same values on every run, from N(0, deviation^2).
Floats random_floats(std::size_t count, float deviation = 1);

/// A Mat of the shape of `like`, with NaN between its channels.
ncnn::Mat filled(const ncnn::Mat& like, const Floats& values);
ncnn::Mat random_mat(const ncnn::Mat& like, float deviation = 1);

/// An unpacked Mat's values, without the padding.
Floats dense(const ncnn::Mat& mat);

/// A Mat's number of values.
std::size_t count(const ncnn::Mat& mat);

/// Whether our layers, but for attention, then get and give float16.
bool stores_half(const ncnn::Option& options);

/// A .bin file's bytes for float32 weights and a bias, which may be empty.
std::string weight_file(const Floats& weights, const Floats& bias);

/// One layer, from the blobs in0, in1... to out0.
struct Model {
  std::string type;
  std::string params{};
  int inputs = 1;
  std::string bin{};
  /// Leads each input through a layer that passes it on packed, and in 16 bits if the options ask.
  bool after_a_layer = true;
};

/// Fails once `allowed` allocations have been made.
struct ScarceAllocator final : ncnn::Allocator {
  void* fastMalloc(std::size_t size) override {
    if (made == allowed) return nullptr;
    ++made;
    return ncnn::fastMalloc(size);
  }
  void fastFree(void* memory) override {
    ++freed;
    ncnn::fastFree(memory);
  }
  int allowed = 0, made = 0, freed = 0;
};

enum class Layers { ours, built_in };

/// Each method returns ncnn's code.
class Network {
 public:
  explicit Network(Layers layers = Layers::ours, const ncnn::Option& options = {});

  int load(const std::string& param_path, const std::string& bin_path);
  int load(const Model& model);

  /// With `as_stored`, the output keeps the packing that its layer gave it.
  int run(const std::vector<ncnn::Mat>& inputs, ncnn::Mat& output, bool as_stored = false) const;

 private:
  ncnn::Net net_;
};

}  // namespace dcnops::test
