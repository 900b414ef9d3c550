#include <algorithm>
#include <cstring>

#include <spool/tensor/io/detail/input.hpp>

namespace spool::detail {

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
  return kernels::integer_at(read_text(bytes).data(), bytes, order);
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

Tensor read_elements(Input& input, const Encoding& encoding, const Shape& shape) {
  const Size count = shape.numel();
  input.require(count * encoding.bytes);
  Tensor result = uninitialized(shape, encoding.dtype());
  if (encoding == Encoding::of(result.dtype()) && encoding.kind != Encoding::Kind::boolean) {
    input.read({writable<char>(result), static_cast<std::size_t>(count * encoding.bytes)});
    return result;
  }
  constexpr Size chunk = 1 << 14;
  for (Size done = 0; done < count; done += chunk)
    kernels::decode_into(result, done,
                         input.read_text(std::min(chunk, count - done) * encoding.bytes), encoding);
  return result;
}

}  // namespace spool::detail
