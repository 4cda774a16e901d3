#include "image.hpp"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <stdexcept>

// jpeglib.h needs <cstdio> first.
#include <jpeglib.h>
#include <png.h>

namespace {

Image blank(std::int64_t height, std::int64_t width) {
  if (height * width > 100'000'000) throw std::runtime_error("it has over 100 million pixels");
  return {height, width, std::vector<std::uint8_t>(static_cast<std::size_t>(3 * height * width))};
}

Image read_png(std::FILE* file) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  const std::unique_ptr<png_image, decltype(&png_image_free)> release(&png, png_image_free);
  if (png_image_begin_read_from_stdio(&png, file) == 0) throw std::runtime_error(png.message);
  png.format = PNG_FORMAT_RGB;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  Image image = blank(png.height, png.width);
  if (png_image_finish_read(&png, nullptr, image.rgb.data(), 0, nullptr) == 0) {
    throw std::runtime_error(png.message);
  }
  return image;
}

Image read_jpeg(std::FILE* file) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{};
  jpeg.err = jpeg_std_error(&errors);
  // A truncated file only warns, so warnings throw too.
  errors.error_exit = errors.output_message = [](j_common_ptr source) {
    char message[JMSG_LENGTH_MAX];
    source->err->format_message(source, message);
    throw std::runtime_error(message);
  };
  jpeg_create_decompress(&jpeg);
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> release(
      &jpeg, jpeg_destroy_decompress);
  jpeg_stdio_src(&jpeg, file);
  jpeg_read_header(&jpeg, TRUE);
  jpeg.out_color_space = JCS_RGB;
  Image image = blank(jpeg.image_height, jpeg.image_width);
  jpeg_start_decompress(&jpeg);
  while (jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW row = &image.rgb[std::size_t{3} * jpeg.output_width * jpeg.output_scanline];
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  return image;
}

}  // namespace

Image read_image(const std::string& path) {
  try {
    const auto close = [](std::FILE* open) { std::fclose(open); };
    const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"));
    if (!file) throw std::runtime_error(std::strerror(errno));
    const int first = std::ungetc(std::fgetc(file.get()), file.get());
    if (std::ferror(file.get()) != 0) throw std::runtime_error(std::strerror(errno));
    if (first == 0x89) return read_png(file.get());
    if (first == 0xff) return read_jpeg(file.get());
    throw std::runtime_error("it is neither PNG nor JPEG");
  } catch (const std::runtime_error& error) {
    throw std::runtime_error("cannot read " + path + ": " + error.what());
  }
}

void write_png(const Image& image, const std::string& path) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = static_cast<png_uint_32>(image.width);
  png.height = static_cast<png_uint_32>(image.height);
  png.format = PNG_FORMAT_RGB;
  const std::string partial = path + ".partial";  // libpng removes it after a failure
  if (png_image_write_to_file(&png, partial.c_str(), 0, image.rgb.data(), 0, nullptr) == 0) {
    throw std::runtime_error("cannot write " + path + ": " + png.message);
  }
  std::filesystem::rename(partial, path);
}
