#pragma once

#include <spool/tensor/detail/fail.hpp>

namespace spool::detail {

/// A picture as the codecs have it: in rows, with each pixel's channels together.
struct Pixels {
  /// Takes the memory. Throws if the picture is past the limit.
  Pixels(Size its_height, Size its_width, Size its_channels, Size its_sample_bytes = 1)
      : height(its_height),
        width(its_width),
        channels(its_channels),
        sample_bytes(its_sample_bytes) {
    constexpr Size most_pixels = Size{1} << 28;
    if (height < 1 || width < 1 || width > most_pixels / height)
      fail("it is {} x {}, but a picture has from 1 to {} pixels", width, height, most_pixels);
    bytes.resize(height * width * channels * sample_bytes);
  }

  Size height, width, channels;
  /// 1, or 2 in the machine's order.
  Size sample_bytes;
  std::vector<unsigned char> bytes;
  /// The Exif block, in any form that libexif reads; or nothing.
  std::string exif;
};

Pixels decode_png(std::string_view file);
std::string encode_png(const Pixels& pixels);
Pixels decode_jpeg(std::string_view file);
std::string encode_jpeg(const Pixels& pixels, int quality);

}  // namespace spool::detail
