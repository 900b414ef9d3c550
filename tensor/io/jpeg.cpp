#include <memory>

#include <turbojpeg.h>

#include <spool/tensor/io/detail/pixels.hpp>

namespace spool::detail {
namespace {

using JpegHandle = std::unique_ptr<void, decltype(&tjDestroy)>;

/// A warning about stray bytes or an unknown marker loses no pixels, and cameras' files do get
/// those.
void check_jpeg(int status, const JpegHandle& handle) {
  if (status == 0) return;
  const std::string_view problem = tjGetErrorStr2(handle.get());
  if (problem.starts_with("Premature end")) fail("it is cut short");
  if (tjGetErrorCode(handle.get()) == TJERR_FATAL ||
      (problem.starts_with("Corrupt") && problem.find("extraneous") == std::string_view::npos))
    fail("its JPEG data cannot be read: {}", problem);
}

/// The segments before the scans each give their length, and may hold a thumbnail's markers.
struct JpegParts {
  explicit JpegParts(std::string_view file) {
    const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(file[at]); };
    for (std::size_t at = 2; at + 4 <= file.size() && scans.empty();) {
      if (byte(at) != 0xFF || byte(at + 1) == 0xFF || byte(at + 1) == 0) {
        ++at;
        continue;
      }
      const std::size_t length = std::max(byte(at + 2) * 256 + byte(at + 3), 2);
      const std::string_view segment = file.substr(at + 4, length - 2);
      if (byte(at + 1) == 0xE1 && segment.starts_with("Exif") && exif.empty()) exif = segment;
      if (byte(at + 1) == 0xDA) scans = file.substr(at);
      at += 2 + length;
    }
  }

  std::string_view exif, scans;
};

/// A JPEG holds each ink's complement.
void mix_inks(Pixels& pixels) {
  unsigned char* out = pixels.bytes.data();
  for (const unsigned char* in = out, *end = in + pixels.bytes.size(); in != end; in += 4) {
    const int light = in[3];
    for (int k = 0; k < 3; ++k) *out++ = static_cast<unsigned char>((in[k] * light + 127) / 255);
  }
  pixels.channels = 3;
}

}  // namespace

Pixels decode_jpeg(std::string_view file) {
  const JpegHandle handle(tjInitDecompress(), tjDestroy);
  const auto* bytes = reinterpret_cast<const unsigned char*>(file.data());
  int width = 0, height = 0, subsampling = 0, space = 0;
  // It also fails for a rare subsampling, which the decoder handles all the same.
  const int status =
      tjDecompressHeader3(handle.get(), bytes, file.size(), &width, &height, &subsampling, &space);
  if (width == 0) check_jpeg(status, handle);
  // Only the first warning is told, and it might be a harmless one.
  const JpegParts parts(file);
  if (!parts.scans.empty() && parts.scans.rfind("\xFF\xD9") == std::string_view::npos)
    fail("it is cut short");
  const int format = space == TJCS_GRAY                         ? TJPF_GRAY
                     : space == TJCS_CMYK || space == TJCS_YCCK ? TJPF_CMYK
                                                                : TJPF_RGB;
  Pixels pixels(height, width, tjPixelSize[format]);
  check_jpeg(tjDecompress2(handle.get(), bytes, file.size(), pixels.bytes.data(), width, 0, height,
                           format, TJFLAG_ACCURATEDCT | TJFLAG_LIMITSCANS),
             handle);
  if (format == TJPF_CMYK) mix_inks(pixels);
  pixels.exif = parts.exif;
  return pixels;
}

std::string encode_jpeg(const Pixels& pixels, int quality) {
  if (pixels.channels % 2 == 0)
    fail("a JPEG has no alpha; save it as .png, or drop the last channel");
  if (quality < 1 || quality > 100) fail("the quality is {}, but must be from 1 to 100", quality);
  const JpegHandle handle(tjInitCompress(), tjDestroy);
  const bool is_grey = pixels.channels == 1;
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  const int status =
      tjCompress2(handle.get(), pixels.bytes.data(), static_cast<int>(pixels.width), 0,
                  static_cast<int>(pixels.height), is_grey ? TJPF_GRAY : TJPF_RGB, &bytes, &size,
                  is_grey ? TJSAMP_GRAY : TJSAMP_444, quality, TJFLAG_ACCURATEDCT);
  const std::unique_ptr<unsigned char, decltype(&tjFree)> owner(bytes, tjFree);
  if (status != 0) fail("{}", tjGetErrorStr2(handle.get()));
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace spool::detail
