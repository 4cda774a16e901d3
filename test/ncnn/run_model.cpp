// dcnops_ncnn_run ours|built-in PACKING PARAM BIN OUTPUT INPUT...: runs a model for test_pnnx.py.
// A tensor's file holds ncnn's dims, w, h, d and c as ints, and then its floats.
#include <fstream>
#include <string_view>

#include "model.hpp"

namespace {

using namespace dcnops::test;

ncnn::Mat read(const char* path) {
  std::ifstream file(path, std::ios::binary);
  int header[5] = {};
  file.read(reinterpret_cast<char*>(header), sizeof header);
  const auto [dims, w, h, d, c] = header;
  const ncnn::Mat like = dims == 2   ? ncnn::Mat(w, h)
                         : dims == 3 ? ncnn::Mat(w, h, c)
                                     : ncnn::Mat(w, h, d, c);
  Floats values(count(like));
  file.read(reinterpret_cast<char*>(values.data()), std::ssize(values) * 4);
  return filled(like, values);
}

void write(const char* path, const ncnn::Mat& mat) {
  std::ofstream file(path, std::ios::binary);
  const int header[5] = {mat.dims, mat.w, mat.h, mat.d, mat.c};
  file.write(reinterpret_cast<const char*>(header), sizeof header);
  const Floats values = dense(mat);
  file.write(reinterpret_cast<const char*>(values.data()), std::ssize(values) * 4);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 7) return 2;
  ncnn::Option options;
  options.use_packing_layout = std::string_view(argv[2]) == "1";
  options.use_sgemm_convolution = false;  // the tests' ncnn has only the plain Gemm
  Network network(std::string_view(argv[1]) == "ours" ? Layers::ours : Layers::built_in, options);
  std::vector<ncnn::Mat> inputs;
  for (int i = 6; i < argc; ++i) inputs.push_back(read(argv[i]));
  ncnn::Mat output;
  if (network.load(argv[3], argv[4]) != 0 || network.run(inputs, output) != 0) return 1;
  write(argv[5], output);
}
