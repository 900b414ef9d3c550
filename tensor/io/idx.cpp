#include <spool/tensor/io/detail/gzip_input.hpp>
#include <spool/tensor/io/files.hpp>

namespace spool::io {

using detail::Encoding;
using detail::fail;

namespace {

Encoding encoding_of(std::uint64_t code) {
  using enum Encoding::Kind;
  switch (code) {
    case 0x08: return {unsigned_integer, 1};
    case 0x09: return {signed_integer, 1};
    case 0x0b: return {signed_integer, 2, std::endian::big};
    case 0x0c: return {signed_integer, 4, std::endian::big};
    case 0x0d: return {ieee_float, 4, std::endian::big};
    case 0x0e: return {ieee_float, 8, std::endian::big};
    default: fail("it does not start as an IDX file does");
  }
}

}  // namespace

Tensor load_idx(const std::filesystem::path& path, DType dtype) {
  return detail::naming(path, [&] {
    detail::GzipInput input(path);
    const Encoding encoding = encoding_of(input.read_integer(3, std::endian::big));
    Shape shape;
    for (std::uint64_t rank = input.read_integer(1); rank > 0; --rank)
      shape.push_back(static_cast<Size>(input.read_integer(4, std::endian::big)));
    const Tensor values =
        detail::read_elements(input, encoding, shape, [=](DType) { return dtype; });
    input.require_end();
    return detail::moved(values, default_device());
  });
}

}  // namespace spool::io
