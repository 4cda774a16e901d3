// dcnops_tnn_run MODEL DEVICE THREADS FOLDER...: runs one instance on each folder's inputs.
//
// MODEL has no suffix, and DEVICE is TNN's number. A tensor's file has the tensor's name, and holds
// its rank, its extents and its 32-bit values. The first folder's inputs must be the largest.
// An error is printed, and ends it with status 1.
#include <tnn/core/tnn.h>
#include <tnn/utils/dims_vector_utils.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>

#include "dcnops/tnn.hpp"

namespace {

using std::filesystem::path;

void check(tnn::Status status) {
  if (status == tnn::TNN_OK) return;
  std::cerr << status.description() << '\n';
  std::exit(1);
}

std::string read(const path& name) {
  std::ifstream file(name, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

tnn::DimsVector shape_in(const std::string& bytes) {
  const auto* const words = reinterpret_cast<const int*>(bytes.data());
  return {words + 1, words + 1 + words[0]};
}

tnn::InputShapesMap shapes_in(const path& folder) {
  tnn::InputShapesMap shapes;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    if (file.is_regular_file()) shapes[file.path().filename()] = shape_in(read(file));
  }
  return shapes;
}

void run(tnn::Instance& instance, tnn::DeviceType device, const path& folder) {
  check(instance.Reshape(shapes_in(folder)));
  tnn::MatConvertParam plain;
  plain.scale.assign(4096, 1);
  plain.bias.assign(4096, 0);
  tnn::BlobMap blobs;
  check(instance.GetAllInputBlobs(blobs));
  for (const auto& [name, blob] : blobs) {
    std::string bytes = read(folder / name);
    const tnn::DimsVector shape = shape_in(bytes);
    const bool is_integer = blob->GetBlobDesc().data_type == tnn::DATA_TYPE_INT32;
    const auto mat =
        std::make_shared<tnn::Mat>(device, is_integer ? tnn::NC_INT32 : tnn::NCHW_FLOAT, shape,
                                   &bytes[4 * (1 + shape.size())]);
    check(instance.SetInputMat(mat, plain, name));
  }
  check(instance.Forward());
  blobs.clear();
  check(instance.GetAllOutputBlobs(blobs));
  std::filesystem::create_directory(folder / "outputs");
  for (const auto& [name, blob] : blobs) {
    std::shared_ptr<tnn::Mat> mat;
    check(instance.GetOutputMat(mat, plain, name, device));
    tnn::DimsVector header = mat->GetDims();
    const int count = tnn::DimsVectorUtils::Count(header);
    header.insert(header.begin(), static_cast<int>(header.size()));
    std::ofstream file(folder / "outputs" / name, std::ios::binary);
    file.write(reinterpret_cast<const char*>(header.data()), 4 * std::ssize(header));
    file.write(static_cast<const char*>(mat->GetData()), std::streamsize{4} * count);
  }
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc < 5 || !dcnops::register_tnn_layers()) return 2;
  const std::string model = argv[1];
  tnn::ModelConfig files;
  files.params = {read(model + ".tnnproto"), read(model + ".tnnmodel")};
  tnn::TNN net;
  check(net.Init(files));
  tnn::NetworkConfig config;
  config.device_type = static_cast<tnn::DeviceType>(std::atoi(argv[2]));
  config.precision = tnn::PRECISION_HIGH;
  tnn::Status status;
  const auto instance = net.CreateInst(config, status, shapes_in(argv[4]));
  check(status);
  check(instance->SetCpuNumThreads(std::atoi(argv[3])));
  for (int i = 4; i < argc; ++i) run(*instance, config.device_type, argv[i]);
}
