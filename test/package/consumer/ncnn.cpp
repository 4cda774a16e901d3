// Samples the row (1, 3) half a pixel to the right and doubles it, in a layer that ncnn lacks.
#include <cstdio>

#include <dcnops/ncnn.hpp>

int main() {
  constexpr const char* graph =
      "7767517\n3 3\nInput x 0 1 x\nInput offset 0 1 offset\n"
      "dcnops.DeformConv conv 2 1 x offset y 0=1 1=1 6=1\n";
  const float weights[]{0, 2};  // the tag of plain floats, and the one weight
  ncnn::Net net;
  if (dcnops::register_ncnn_layers(net) != 0 || net.load_param_mem(graph) != 0) return 1;
  net.load_model(reinterpret_cast<const unsigned char*>(weights));

  ncnn::Mat x(2, 1, 1), offset(2, 1, 2), y;
  x[0] = 1;
  x[1] = 3;
  offset.channel(0).fill(0.0F);
  offset.channel(1).fill(0.5F);
  ncnn::Extractor extractor = net.create_extractor();
  extractor.input("x", x);
  extractor.input("offset", offset);
  if (extractor.extract("y", y) != 0) return 1;
  std::printf("%g %g\n", y[0], y[1]);
}
