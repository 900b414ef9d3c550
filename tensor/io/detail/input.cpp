#include <algorithm>

#include <spool/tensor/io/detail/input.hpp>
#include <spool/tensor/kernels/pointwise/copy.hpp>

namespace spool::detail {
namespace {

/// Elements that are read, decoded and converted together, while they are in the cache.
constexpr Size chunk = 1 << 16;

void fill_by(const auto& read_some, std::span<char> bytes) {
  while (!bytes.empty()) {
    const std::size_t count = read_some(bytes.first(std::min<std::size_t>(bytes.size(), 1 << 24)));
    if (count == 0) fail("it is cut short: {} bytes are missing", bytes.size());
    bytes = bytes.subspan(count);
  }
}

/// Fills the elements [begin, end) of `result`. `read` takes the first element of each chunk, and
/// the place for its bytes.
void read_range(const Tensor& result, Size begin, Size end, const Encoding& encoding,
                FunctionRef<void(Size, std::span<char>)> read) {
  const DType stored = encoding.dtype();
  const bool needs_decoding = encoding != Encoding::of(stored) || stored == DType::boolean;
  for (Size first = begin; first < end; first += chunk) {
    const Tensor part = detail::layout::view(result, {std::min(chunk, end - first)}, {1}, first);
    const Tensor as_stored = part.dtype() == stored ? part : uninitialized(part.shape(), stored);
    const auto bytes = static_cast<std::size_t>(part.numel() * encoding.bytes);
    std::string encoded(needs_decoding ? bytes : 0, '\0');
    read(first, {needs_decoding ? encoded.data() : writable<char>(as_stored), bytes});
    if (needs_decoding) detail::decode_into(as_stored, encoded, encoding);
    if (part.dtype() != stored) kernels::copy_into(part, as_stored);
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
  fill_by([this](std::span<char> rest) { return read_some(rest); }, bytes);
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
  return detail::integer_at(read_text(bytes).data(), bytes, order);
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
    : Input(size_of_file(path)), file_(path, O_RDONLY) {}

void FileInput::read_at(std::uint64_t start, std::span<char> bytes) const {
  fill_by(
      [&](std::span<char> rest) { return read_some_at(start + bytes.size() - rest.size(), rest); },
      bytes);
}

std::size_t FileInput::read_some(std::span<char> bytes) {
  const std::size_t count = read_some_at(position_, bytes);
  position_ += count;
  return count;
}

std::size_t FileInput::read_some_at(std::uint64_t start, std::span<char> bytes) const {
  return file_.checked(
      pread(file_.number(), bytes.data(), bytes.size(), static_cast<off_t>(start)));
}

Tensor read_elements(Input& input, const Encoding& encoding, const Shape& shape,
                     Conversion conversion) {
  input.require(shape.numel() * encoding.bytes);
  Tensor result = uninitialized(shape, conversion(encoding.dtype()));
  read_range(result, 0, result.numel(), encoding,
             [&](Size /*first*/, std::span<char> bytes) { input.read(bytes); });
  return result;
}

Tensor read_elements_at(const FileInput& file, std::uint64_t start, const Encoding& encoding,
                        const Shape& shape, Conversion conversion) {
  Tensor result = uninitialized(shape, conversion(encoding.dtype()));
  kernels::parallel_for(result.numel(), 1, [&](Size begin, Size end) {
    read_range(result, begin, end, encoding, [&](Size first, std::span<char> bytes) {
      file.read_at(start + first * encoding.bytes, bytes);
    });
  });
  return result;
}

}  // namespace spool::detail
