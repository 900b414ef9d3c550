#pragma once

#include <filesystem>
#include <fstream>

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/text.hpp>
#include <spool/tensor/tensor.hpp>

namespace spool::detail {

inline constexpr std::uint64_t largest_header = std::uint64_t{16} << 20;
/// The most that deflate can expand its input.
inline constexpr std::uint64_t largest_expansion = 1032;

/// Runs `body`, so that whatever it throws is an `Error` that starts with `name`.
decltype(auto) naming(const std::string& name, const auto& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    throw Error(printable(name + ": " + error.what()));
  }
}

/// Bytes that are read in order, and that are known not to exceed some number.
class Input {
 public:
  virtual ~Input() = default;

  std::uint64_t remaining() const { return remaining_; }
  /// Throws unless there may be this many more.
  void require(std::uint64_t count) const;
  void read(std::span<char> bytes);
  std::string read_text(std::uint64_t count);
  std::uint64_t read_integer(int bytes, std::endian order = std::endian::little);
  /// Throws if there is more.
  void require_end();

 protected:
  explicit Input(std::uint64_t limit) : remaining_(limit) {}

 private:
  /// Returns 0 at the end.
  virtual std::size_t read_some(std::span<char> bytes) = 0;

  std::uint64_t remaining_;
};

/// The size of a regular file.
std::uint64_t size_of_file(const std::filesystem::path& path);

class FileInput final : public Input {
 public:
  explicit FileInput(const std::filesystem::path& path);

 private:
  std::size_t read_some(std::span<char> bytes) override;

  std::ifstream stream_;
};

/// How a file stores its elements.
struct Encoding {
  enum class Kind : std::uint8_t {
    boolean,
    signed_integer,
    unsigned_integer,
    ieee_float,
    brain_float
  };

  Kind kind;
  int bytes;
  std::endian order = std::endian::little;

  static Encoding of(DType dtype);
  DType dtype() const;
  bool operator==(const Encoding&) const = default;
};

/// Reads row-major elements, through a buffer of fixed size.
Tensor read_elements(Input& input, const Encoding& encoding, const Shape& shape);

/// The bytes of a contiguous tensor.
std::string_view bytes_of(const Tensor& packed_tensor);

enum class Format : std::uint8_t { npy, npz, safetensors };

/// By its first bytes. Throws a helpful message for what is often mistaken for a tensor file.
Format format_of(const std::filesystem::path& path);
void require_format(const std::filesystem::path& path, Format wanted);
[[noreturn]] void refuse_pickle();

}  // namespace spool::detail
