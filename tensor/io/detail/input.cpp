#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include <spool/tensor/io/detail/input.hpp>
#include <spool/tensor/kernels/elements.hpp>

namespace spool::detail {
namespace {

static_assert(std::endian::native == std::endian::little,
              "tensors are written to files as they lie");

using Kind = Encoding::Kind;

std::uint64_t integer_at(const char* bytes, int count, std::endian order) {
  std::uint64_t bits = 0;
  for (int i = 0; i < count; ++i) {
    bits = bits << 8 |
           static_cast<unsigned char>(bytes[order == std::endian::big ? i : count - 1 - i]);
  }
  return bits;
}

float from_half(std::uint32_t bits) {
  // Moved into a float's fields, a finite half is only off by the difference of the biases.
  const std::uint32_t magnitude = (bits & 0x7fff) << 13;
  const bool is_finite = (bits & 0x7c00) != 0x7c00;
  const float size = is_finite ? std::bit_cast<float>(magnitude) * 0x1p112F
                               : std::bit_cast<float>(magnitude | 0x7f800000);
  return (bits & 0x8000) != 0 ? -size : size;
}

template <class T>
T decode(std::uint64_t bits, const Encoding& encoding) {
  if constexpr (std::same_as<T, bool>) {
    return bits != 0;
  } else if constexpr (std::same_as<T, double>) {
    return std::bit_cast<double>(bits);
  } else if constexpr (std::same_as<T, float>) {
    const auto word = static_cast<std::uint32_t>(bits);
    if (encoding.kind == Kind::brain_float) return std::bit_cast<float>(word << 16);
    return encoding.bytes == 2 ? from_half(word) : std::bit_cast<float>(word);
  } else {
    const int spare = 64 - 8 * encoding.bytes;
    if (encoding.kind == Kind::signed_integer) return static_cast<Size>(bits << spare) >> spare;
    if (!std::in_range<Size>(bits)) fail("the unsigned value {} does not fit i64", bits);
    return static_cast<Size>(bits);
  }
}

}  // namespace

void Input::require(std::uint64_t count) const {
  if (count > remaining_)
    fail("it is cut short: {} more bytes are needed, but at most {} are left", count, remaining_);
}

void Input::read(std::span<char> bytes) {
  require(bytes.size());
  remaining_ -= bytes.size();
  while (!bytes.empty()) {
    const std::size_t count = read_some(bytes.first(std::min<std::size_t>(bytes.size(), 1 << 24)));
    if (count == 0) fail("it is cut short: {} bytes are missing", bytes.size());
    bytes = bytes.subspan(count);
  }
}

std::string Input::read_text(std::uint64_t count) {
  if (count > largest_header)
    fail("its header claims {} bytes, past the limit of {} MiB", count, largest_header >> 20);
  require(count);
  std::string text(count, '\0');
  read(text);
  return text;
}

std::uint64_t Input::read_integer(int bytes, std::endian order) {
  return integer_at(read_text(bytes).data(), bytes, order);
}

void Input::require_end() {
  char extra = 0;
  if (read_some({&extra, 1}) != 0) fail("it goes on past the data that its header describes");
}

std::uint64_t size_of_file(const std::filesystem::path& path) {
  std::error_code error;
  const std::uint64_t size = std::filesystem::file_size(path, error);
  if (error) fail("cannot read it: {}", error.message());
  return size;
}

FileInput::FileInput(const std::filesystem::path& path)
    : Input(size_of_file(path)), stream_(path, std::ios::binary) {
  if (!stream_) fail("cannot read it: {}", std::strerror(errno));
}

std::size_t FileInput::read_some(std::span<char> bytes) {
  return static_cast<std::size_t>(stream_.read(bytes.data(), std::ssize(bytes)).gcount());
}

Encoding Encoding::of(DType dtype) {
  return {is_floating(dtype)    ? Kind::ieee_float
          : dtype == DType::i64 ? Kind::signed_integer
                                : Kind::boolean,
          item_size(dtype)};
}

DType Encoding::dtype() const {
  if (kind == Kind::boolean) return DType::boolean;
  if (kind == Kind::signed_integer || kind == Kind::unsigned_integer) return DType::i64;
  return bytes == 8 ? DType::f64 : DType::f32;
}

Tensor read_elements(Input& input, const Encoding& encoding, const Shape& shape) {
  const Size count = shape.numel();
  input.require(count * encoding.bytes);
  Tensor result = uninitialized(shape, encoding.dtype());
  if (encoding == Encoding::of(result.dtype()) && encoding.kind != Kind::boolean) {
    input.read({writable<char>(result), static_cast<std::size_t>(count * encoding.bytes)});
    return result;
  }
  kernels::with_element(result.dtype(), [&]<class T>(T) {
    constexpr Size chunk = 1 << 14;
    T* out = writable<T>(result);
    for (Size done = 0; done < count; done += chunk) {
      const std::string bytes = input.read_text(std::min(chunk, count - done) * encoding.bytes);
      for (std::size_t at = 0; at < bytes.size(); at += encoding.bytes) {
        *out++ = decode<T>(integer_at(&bytes[at], encoding.bytes, encoding.order), encoding);
      }
    }
  });
  return result;
}

std::string_view bytes_of(const Tensor& packed_tensor) {
  return {elements<char>(packed_tensor),
          static_cast<std::size_t>(packed_tensor.numel() * item_size(packed_tensor.dtype()))};
}

void refuse_pickle() {
  fail(
      "it is a Python pickle, as torch.save writes, which spool does not run. Convert it in "
      "Python: "
      "safetensors.torch.save_file(torch.load(path), 'model.safetensors')");
}

Format format_of(const std::filesystem::path& path) {
  FileInput input(path);
  const std::string start = input.read_text(std::min<std::uint64_t>(input.remaining(), 512));
  if (start.empty()) fail("it is empty");
  if (start.starts_with("\x93NUMPY")) return Format::npy;
  if (start.starts_with("PK\3\4") && start.find("/data.pkl") != start.npos) refuse_pickle();
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return Format::npz;
  if (start.size() > 8 && start[8] == '{') return Format::safetensors;
  if (start.starts_with("version https://git-lfs"))
    fail("it is a Git LFS pointer, not the file itself; run git lfs pull");
  if (start[0] == '\x80') refuse_pickle();
  fail("it does not start as an .npy, .npz or safetensors file does");
}

void require_format(const std::filesystem::path& path, Format wanted) {
  constexpr std::array names{".npy", ".npz", "safetensors"};
  if (const Format found = format_of(path); found != wanted) {
    fail("it is in the {} format, not {}", names[static_cast<int>(found)],
         names[static_cast<int>(wanted)]);
  }
}

}  // namespace spool::detail
