// Loads the plug-in into ONNX Runtime and runs a model on inputs of ones. It needs no dcnops
// header.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <vector>

namespace {

Ort::Value ones(const Ort::TypeInfo& input, OrtAllocator* allocator) {
  std::vector<std::int64_t> shape = input.GetTensorTypeAndShapeInfo().GetShape();
  std::replace(shape.begin(), shape.end(), -1, 1);  // dynamic sizes
  auto tensor = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
  std::fill_n(tensor.GetTensorMutableData<float>(),
              tensor.GetTensorTypeAndShapeInfo().GetElementCount(), 1.0F);
  return tensor;
}

void run(const std::filesystem::path& plugin, const std::filesystem::path& model) {
  const Ort::Env environment;
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(plugin.c_str());  // the only line that dcnops needs
  Ort::Session session(environment, model.c_str(), options);

  Ort::AllocatorWithDefaultOptions allocator;
  Ort::IoBinding binding(session);
  for (std::size_t i = 0; i < session.GetInputCount(); ++i) {
    binding.BindInput(session.GetInputNameAllocated(i, allocator).get(),
                      ones(session.GetInputTypeInfo(i), allocator));
  }
  const auto name = session.GetOutputNameAllocated(0, allocator);
  binding.BindOutput(name.get(), allocator.GetInfo());
  session.Run(Ort::RunOptions(), binding);

  const std::vector<Ort::Value> outputs = binding.GetOutputValues();
  const std::size_t count = outputs[0].GetTensorTypeAndShapeInfo().GetElementCount();
  std::cout << name.get() << ':';
  for (std::size_t i = 0; i < std::min<std::size_t>(count, 8); ++i) {
    std::cout << ' ' << outputs[0].GetTensorData<float>()[i];
  }
  std::cout << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: dcnops_onnxruntime_run PLUGIN MODEL\n";
    return 2;
  }
  try {
    run(std::filesystem::absolute(argv[1]), argv[2]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
