// Reads PNG and JPEG, and writes PNG. Failures throw, with a message of one line.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

struct Image {
  std::int64_t height = 0, width = 0;
  std::vector<std::uint8_t> rgb;  // row by row
};

Image read_image(const std::string& path);
void write_png(const Image& image, const std::string& path);
