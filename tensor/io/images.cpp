#include <cmath>
#include <cstring>

#include <boost/algorithm/string/case_conv.hpp>
#include <libexif/exif-data.h>

#include <spool/tensor/io/detail/input.hpp>
#include <spool/tensor/io/detail/pixels.hpp>
#include <spool/tensor/io/detail/replacement.hpp>
#include <spool/tensor/io/images.hpp>
#include <spool/tensor/kernels/elements.hpp>

namespace spool::io {

using detail::fail;
using detail::Pixels;

namespace {

/// From 1 to 8.
int orientation_in(const std::string& exif) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(exif.data()), exif.size()),
      exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

/// Where the pixels of the upright picture lie among the stored ones.
struct Upright {
  explicit Upright(const Pixels& stored)
      : height(stored.height), width(stored.width), down(stored.width) {
    const int orientation = orientation_in(stored.exif), mirroring = (orientation - 1) % 4;
    if (orientation > 4) {
      std::swap(height, width);
      std::swap(down, across);
    }
    if (mirroring == 1 || mirroring == 2) first += (width - 1) * std::exchange(across, -across);
    if (mirroring == 2 || mirroring == 3) first += (height - 1) * std::exchange(down, -down);
  }

  Size height, width, down, across = 1, first = 0;
};

template <class Sample, class T>
void write_planes(const Pixels& pixels, const Upright& place, Size channels, T* out) {
  constexpr T full = std::numeric_limits<Sample>::max();
  const auto write_plane = [&](const auto& value_at) {
    for (Size row = 0; row < place.height; ++row) {
      const Size start = (place.first + row * place.down) * pixels.channels,
                 step = place.across * pixels.channels;
      for (Size column = 0; column < place.width; ++column)
        out[column] = value_at(start + column * step) / full;
      out += place.width;
    }
  };
  const auto sample = [bytes = pixels.bytes.data()](Size index) {
    Sample value = 0;
    std::memcpy(&value, bytes + index * sizeof value, sizeof value);
    return static_cast<T>(value);
  };
  const bool has_colour = pixels.channels > 2;
  for (Size channel = 0; channel < channels; ++channel) {
    if (channels % 2 == 0 && channel == channels - 1) {
      write_plane([&](Size at) {
        return pixels.channels % 2 == 0 ? sample(at + pixels.channels - 1) : full;
      });
    } else if (has_colour && channels < 3) {
      // ITU-R BT.601's weights.
      write_plane([&](Size at) {
        return (299 * sample(at) + 587 * sample(at + 1) + 114 * sample(at + 2)) / 1000;
      });
    } else {
      write_plane([&, own = has_colour ? channel : 0](Size at) { return sample(at + own); });
    }
  }
}

Pixels decoded(const std::filesystem::path& path) {
  detail::FileInput input(path);
  std::string file = input.read_text(std::min<std::uint64_t>(input.remaining(), 4));
  const bool is_png = file == "\x89PNG";
  if (!is_png && !file.starts_with("\xFF\xD8"))
    fail("it is neither a PNG nor a JPEG, whatever its name says");
  const std::size_t start = file.size();
  file.resize(start + input.remaining());
  input.read(std::span(file).subspan(start));
  return is_png ? detail::decode_png(file) : detail::decode_jpeg(file);
}

Pixels quantized(const Tensor& x) {
  const Size channels = x.rank() == 3 ? x.size(0) : 1;
  if (x.rank() < 2 || x.rank() > 3 || channels < 1 || channels > 4)
    fail("{} is not [channels, height, width], with 1 to 4 channels", x.shape());
  if (x.dtype() == DType::i64)
    fail("a picture is floats from 0 to 1; divide these integers by 255");
  Pixels pixels(x.size(-2), x.size(-1), channels);
  const Size area = pixels.height * pixels.width;
  const Tensor values = detail::packed(detail::converted(x, DType::f32));
  for (Size channel = 0; channel < channels; ++channel) {
    const std::span plane(detail::elements<float>(values) + channel * area, area);
    for (Size at = channel; const float value : plane) {
      if (std::isnan(value)) fail("the picture holds a NaN");
      pixels.bytes[std::exchange(at, at + channels)] =
          static_cast<unsigned char>(std::rint(255 * std::clamp(value, 0.F, 1.F)));
    }
  }
  return pixels;
}

}  // namespace

Tensor load_image(const std::filesystem::path& path, const ImageOptions& options) {
  return detail::naming(path, [&] {
    const Pixels pixels = decoded(path);
    const Size channels = options.channels.value_or(pixels.channels);
    if (channels < 1 || channels > 4) fail("a picture has 1 to 4 channels, not {}", channels);
    const Upright place(pixels);
    const Tensor result =
        detail::uninitialized({channels, place.height, place.width}, default_dtype());
    kernels::with_float(result.dtype(), [&]<class T>(T) {
      (pixels.sample_bytes == 1
           ? write_planes<std::uint8_t, T>
           : write_planes<std::uint16_t, T>)(pixels, place, channels, detail::writable<T>(result));
    });
    return detail::moved(result, default_device());
  });
}

void save_image(const std::filesystem::path& path, const Tensor& x,
                const SaveImageOptions& options) {
  detail::naming(path, [&] {
    const std::string extension = boost::to_lower_copy(path.extension().string());
    if (extension != ".png" && extension != ".jpg" && extension != ".jpeg")
      fail("a picture's name must end in .png, .jpg or .jpeg");
    const Pixels pixels = quantized(x);
    const std::string bytes = extension == ".png" ? detail::encode_png(pixels)
                                                  : detail::encode_jpeg(pixels, options.quality);
    const detail::Replacement file(path);
    file.append(bytes);
    file.commit();
  });
}

}  // namespace spool::io
