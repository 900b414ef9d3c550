#include <algorithm>
#include <cstring>

#include <spool/tensor/io/detail/input.hpp>
#include <spool/tensor/kernels/copy.hpp>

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

void FileInput::seek(std::uint64_t to) {
  stream_.clear();
  stream_.seekg(static_cast<std::streamoff>(to));
  set_remaining(size_ - to);
}

std::size_t FileInput::read_some(std::span<char> bytes) {
  return static_cast<std::size_t>(stream_.read(bytes.data(), std::ssize(bytes)).gcount());
}

Tensor read_elements(Input& input, const Encoding& encoding, const Shape& shape,
                     Conversion conversion) {
  const Size count = shape.numel();
  input.require(count * encoding.bytes);
  const DType stored = encoding.dtype();
  const bool needs_decoding = encoding != Encoding::of(stored) || stored == DType::boolean;
  const auto read_into = [&](const Tensor& target) {
    const auto bytes = static_cast<std::size_t>(target.numel() * encoding.bytes);
    if (needs_decoding) return kernels::decode_into(target, input.read_text(bytes), encoding);
    input.read({writable<char>(target), bytes});
  };
  Tensor result = uninitialized(shape, conversion(stored));
  constexpr Size chunk = 1 << 16;
  for (Size done = 0; done < count; done += chunk) {
    const Tensor part = kernels::view(result, {std::min(chunk, count - done)}, {1}, done);
    const Tensor as_stored = part.dtype() == stored ? part : uninitialized(part.shape(), stored);
    read_into(as_stored);
    if (part.dtype() != stored) kernels::copy_into(part, as_stored);
  }
  return result;
}

}  // namespace spool::detail
