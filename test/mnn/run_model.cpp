// dcnops_mnn_run MODEL THREADS PRECISION FOLDER...: runs one session on each folder's inputs.
//
// A tensor's file has the tensor's name, and holds its rank, its extents and its 32-bit values.
// The session is resized only when a shape changes. The exit status is MNN's error code.
#include <MNN/Interpreter.hpp>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <vector>

#include "dcnops/mnn.hpp"

namespace {

using std::filesystem::path;

std::vector<int> read_shape(std::istream& file) {
  int rank = 0;
  file.read(reinterpret_cast<char*>(&rank), 4);
  std::vector<int> shape(static_cast<std::size_t>(rank));
  file.read(reinterpret_cast<char*>(shape.data()), std::streamsize{4} * rank);
  return shape;
}

void write(const path& name, const MNN::Tensor* tensor) {
  MNN::Tensor host(tensor, tensor->getDimensionType());  // dense, even for NC4HW4
  tensor->copyToHostTensor(&host);
  std::vector<int> header = host.shape();
  header.insert(header.begin(), host.dimensions());
  std::ofstream file(name, std::ios::binary);
  file.write(reinterpret_cast<const char*>(header.data()), 4 * std::ssize(header));
  file.write(host.host<char>(), host.size());
}

MNN::ErrorCode run(MNN::Interpreter& net, MNN::Session* session, const path& folder, bool last) {
  for (const auto& [name, tensor] : net.getSessionInputAll(session)) {
    std::ifstream file(folder / name, std::ios::binary);
    net.resizeTensor(tensor, read_shape(file));
  }
  net.resizeSession(session);
  int unready = 0;
  net.getSessionInfo(session, MNN::Interpreter::RESIZE_STATUS, &unready);
  if (unready != 0) return net.runSession(session);
  if (last) net.releaseModel();

  for (const auto& [name, tensor] : net.getSessionInputAll(session)) {
    std::ifstream file(folder / name, std::ios::binary);
    read_shape(file);
    MNN::Tensor host(tensor, tensor->getDimensionType());
    file.read(host.host<char>(), host.size());
    tensor->copyFromHostTensor(&host);
  }
  if (const MNN::ErrorCode code = net.runSession(session); code != MNN::NO_ERROR) return code;
  for (const auto& [name, tensor] : net.getSessionOutputAll(session)) write(folder / name, tensor);
  return MNN::NO_ERROR;
}

}  // namespace

int main(int argc, char** argv) {
  constexpr int no_session = 100;
  if (argc < 5 || !dcnops::register_mnn_plugins()) return no_session;
  const std::unique_ptr<MNN::Interpreter> net(MNN::Interpreter::createFromFile(argv[1]));
  if (!net) return no_session;
  MNN::BackendConfig backend;
  backend.precision = static_cast<MNN::BackendConfig::PrecisionMode>(std::atoi(argv[3]));
  MNN::ScheduleConfig config;
  config.numThread = std::atoi(argv[2]);
  config.backendConfig = &backend;
  net->setSessionMode(MNN::Interpreter::Session_Resize_Defer);
  MNN::Session* const session = net->createSession(config);
  if (session == nullptr) return no_session;
  for (int i = 4; i < argc; ++i) {
    if (const MNN::ErrorCode code = run(*net, session, argv[i], i + 1 == argc)) return code;
  }
}
