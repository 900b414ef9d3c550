#include <memory>

#include <spng.h>

#include <spool/tensor/io/detail/input.hpp>
#include <spool/tensor/io/detail/pixels.hpp>

namespace spool::detail {
namespace {

using PngContext = std::unique_ptr<spng_ctx, decltype(&spng_ctx_free)>;

void check_png(int status) {
  if (status == SPNG_IO_EOF) fail("it is cut short");
  if (status != SPNG_OK) fail("its PNG data is damaged: {}", spng_strerror(status));
}

/// Keeps, of RGBA, the channels that the file has.
void drop_channels(Pixels& pixels, bool has_colour, bool has_alpha) {
  const Size sample = pixels.sample_bytes, colour_bytes = (has_colour ? 3 : 1) * sample;
  unsigned char* out = pixels.bytes.data();
  for (const unsigned char* in = out, *end = in + pixels.bytes.size(); in != end;
       in += 4 * sample) {
    for (Size k = 0; k < colour_bytes; ++k) *out++ = in[k];
    for (Size k = 0; k < sample && has_alpha; ++k) *out++ = in[3 * sample + k];
  }
  pixels.channels = (has_colour ? 3 : 1) + (has_alpha ? 1 : 0);
}

}  // namespace

Pixels decode_png(std::string_view file) {
  const PngContext context(spng_ctx_new(0), spng_ctx_free);
  spng_ihdr header{};
  check_png(spng_set_chunk_limits(context.get(), 4 * largest_header, 4 * largest_header));
  check_png(spng_set_png_buffer(context.get(), file.data(), file.size()));
  check_png(spng_get_ihdr(context.get(), &header));
  if (std::uint64_t{header.width} * header.height / 8 > file.size() * largest_expansion)
    fail("it claims to be {} x {}, more than the file can hold", header.width, header.height);
  spng_trns transparency{};
  const bool has_colour = (header.color_type & 2) != 0,
             has_alpha = (header.color_type & 4) != 0 ||
                         spng_get_trns(context.get(), &transparency) == SPNG_OK;
  // Only these forms take every kind of file.
  const bool is_deep = header.bit_depth == 16, is_rgb = has_colour && !has_alpha && !is_deep;
  Pixels pixels(header.height, header.width, is_rgb ? 3 : 4, is_deep ? 2 : 1);
  check_png(spng_decode_image(context.get(), pixels.bytes.data(), pixels.bytes.size(),
                              is_rgb    ? SPNG_FMT_RGB8
                              : is_deep ? SPNG_FMT_RGBA16
                                        : SPNG_FMT_RGBA8,
                              SPNG_DECODE_TRNS));
  if (!is_rgb) drop_channels(pixels, has_colour, has_alpha);
  if (spng_exif exif{}; spng_get_exif(context.get(), &exif) == SPNG_OK)
    pixels.exif = std::string("Exif\0\0", 6).append(exif.data, exif.length);
  return pixels;
}

std::string encode_png(const Pixels& pixels) {
  constexpr std::array<std::uint8_t, 4> colour_types{
      SPNG_COLOR_TYPE_GRAYSCALE, SPNG_COLOR_TYPE_GRAYSCALE_ALPHA, SPNG_COLOR_TYPE_TRUECOLOR,
      SPNG_COLOR_TYPE_TRUECOLOR_ALPHA};
  const PngContext context(spng_ctx_new(SPNG_CTX_ENCODER), spng_ctx_free);
  spng_ihdr header{static_cast<std::uint32_t>(pixels.width),
                   static_cast<std::uint32_t>(pixels.height), 8,
                   colour_types.at(pixels.channels - 1)};
  check_png(spng_set_option(context.get(), SPNG_ENCODE_TO_BUFFER, 1));
  check_png(spng_set_ihdr(context.get(), &header));
  check_png(spng_encode_image(context.get(), pixels.bytes.data(), pixels.bytes.size(), SPNG_FMT_PNG,
                              SPNG_ENCODE_FINALIZE));
  std::size_t size = 0;
  int status = SPNG_OK;
  const std::unique_ptr<void, decltype(&std::free)> file(
      spng_get_png_buffer(context.get(), &size, &status), std::free);
  check_png(status);
  return {static_cast<const char*>(file.get()), size};
}

}  // namespace spool::detail
