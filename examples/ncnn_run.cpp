// A whole ncnn program: loads a model with deformable layers, and runs it on one image.
//
//   dcnops_ncnn_example                          a small built-in model, which it checks
//   dcnops_ncnn_example MODEL.param MODEL.bin    your own, from the blob in0 to the blob out0
#include <cstdio>
#include <dcnops/isa.hpp>
#include <dcnops/ncnn.hpp>

namespace {

constexpr int side = 64;

// A convolution makes the offsets, and a deformable one takes them.
constexpr const char* graph = R"(7767517
4 5
Input            input  0 1 in0
Split            split  1 2 in0 image guide
Convolution      offset 1 1 guide offsets      0=2 1=1 5=1 6=6
DeformableConv2D deform 2 1 image offsets out0 0=4 1=1 6=12
)";

// As in a .bin file, where a 0 announces plain floats.
constexpr float weights[] = {
    0, 0,    0, 0, 0, 0, 0,                    // of the offsets
    0, 0.5F,                                   // their bias: half a pixel to the right
    0, 1,    0, 0, 0, 1, 0, 0, 0, 1, 1, 1, 1,  // red, green, blue and their sum
};

bool load(ncnn::Net& net, int argc, char** argv) {
  if (dcnops::register_ncnn_layers(net) != 0) return false;  // before load_param
  if (argc == 3) return net.load_param(argv[1]) == 0 && net.load_model(argv[2]) == 0;
  return net.load_param_mem(graph) == 0 &&
         net.load_model(reinterpret_cast<const unsigned char*>(weights)) == sizeof weights;
}

/// Each pixel holds its column. A photograph would come from ncnn::Mat::from_pixels.
ncnn::Mat ramp() {
  ncnn::Mat image(side, side, 3);
  for (int c = 0; c < image.c; ++c) {
    float* const plane = image.channel(c);
    for (int i = 0; i < side * side; ++i) plane[i] = static_cast<float>(i % side);
  }
  return image;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 1 && argc != 3) {
    std::fprintf(stderr, "usage: %s [MODEL.param MODEL.bin]\n", argv[0]);
    return 2;
  }
  ncnn::Net net;
  if (!load(net, argc, argv)) return 1;  // ncnn and dcnops have logged the reason

  ncnn::Extractor extractor = net.create_extractor();
  ncnn::Mat output;
  if (extractor.input("in0", ramp()) != 0 || extractor.extract("out0", output) != 0) return 1;
  std::printf("%s kernels gave %d x %d x %d values, starting with %g\n",
              dcnops::isa_name(dcnops::active_isa()), output.c, output.h, output.w, output[0]);

  // The sum of the colours, half way between columns 10 and 11.
  return argc == 3 || output.channel(3).row(7)[10] == 3 * 10.5F ? 0 : 1;
}
