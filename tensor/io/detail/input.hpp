#pragma once

#include <filesystem>

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/function_ref.hpp>
#include <spool/tensor/detail/rewording.hpp>
#include <spool/tensor/io/detail/descriptor.hpp>
#include <spool/tensor/io/detail/encoding.hpp>

namespace spool::detail {

using detail::bytes_of;
using detail::Encoding;

inline constexpr std::uint64_t largest_header = std::uint64_t{16} << 20;
/// The most that deflate can expand its input.
inline constexpr std::uint64_t largest_expansion = 1032;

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

  std::uint64_t position() const { return position_; }
  /// Fills `bytes` from anywhere in the file. Threads may do so at once.
  void read_at(std::uint64_t start, std::span<char> bytes) const;

 private:
  std::size_t read_some(std::span<char> bytes) override;

  std::size_t read_some_at(std::uint64_t start, std::span<char> bytes) const;

  std::uint64_t position_ = 0;
  Descriptor file_;
};

/// From the dtype in which a file stores a tensor to the one in which it is wanted.
using Conversion = FunctionRef<DType(DType)>;

/// Reads row-major elements, through a buffer of fixed size.
Tensor read_elements(Input& input, const Encoding& encoding, const Shape& shape,
                     Conversion conversion);

/// The same from byte `start` of a file that is known to hold them, on all threads.
Tensor read_elements_at(const FileInput& file, std::uint64_t start, const Encoding& encoding,
                        const Shape& shape, Conversion conversion);

}  // namespace spool::detail
