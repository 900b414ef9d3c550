#pragma once

#include <filesystem>
#include <optional>

#include <spool/tensor/tensor.hpp>

/// Pictures, as `[channels, height, width]` from 0 to 1. The channels are grey, grey and alpha,
/// RGB, or RGB and alpha.
namespace spool::io {

/// For `load_image`.
struct ImageOptions {
  /// From 1 to 4; by default, as many as the file has. Alpha is dropped, not blended, or else is 1.
  std::optional<Size> channels = {};
};

/// A PNG or JPEG file, in the default dtype, and turned upright as its Exif orientation says. A
/// palette or CMYK becomes RGB, and 16 bits keep their precision. Colour profiles and gamma are
/// ignored.
Tensor load_image(const std::filesystem::path& path, const ImageOptions& options = {});

/// For `save_image`.
struct SaveImageOptions {
  /// Of a JPEG, from 1 to 100.
  int quality = 95;
};

/// Writes 8 bits for each channel, as the extension says: `.png`, `.jpg` or `.jpeg`. A grey picture
/// may be `[height, width]`. Values below 0 or above 1 are clipped.
void save_image(const std::filesystem::path& path, const Tensor& x,
                const SaveImageOptions& options = {});

}  // namespace spool::io
