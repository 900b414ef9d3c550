#include <algorithm>
#include <charconv>
#include <optional>

#include <spool/tensor/io/detail/catalogue.hpp>
#include <spool/tensor/io/detail/format.hpp>
#include <spool/tensor/io/detail/npy.hpp>
#include <spool/tensor/io/detail/replacement.hpp>
#include <spool/tensor/io/files.hpp>
#include <spool/tensor/layout/views.hpp>

namespace spool {
namespace detail {
namespace {

using Kind = Encoding::Kind;

constexpr std::string_view magic = "\x93NUMPY";
/// NumPy's letter for each `Kind`, in order.
constexpr std::string_view kind_letters = "biuf";

Encoding encoding_of(std::string_view text) {
  if (text.size() == 3 && std::string_view("<>|=").find(text[0]) != std::string::npos &&
      kind_letters.find(text[1]) != std::string::npos) {
    const Encoding encoding{static_cast<Kind>(kind_letters.find(text[1])), text[2] - '0',
                            text[0] == '>' ? std::endian::big : std::endian::little};
    if (encoding.is_known()) return encoding;
  }
  fail("its dtype is '{}'; spool reads booleans, integers and floats of up to 64 bits",
       text.substr(0, 40));
}

/// The header is a Python dict: `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
class Header {
 public:
  explicit Header(std::string_view text) : rest_(text) {
    expect("{");
    while (!take("}")) {
      const std::string_view key = quoted();
      expect(":");
      read_value(key);
      if (!take(",") && !rest_.starts_with('}')) refuse("','");
    }
  }

  std::optional<std::string> dtype;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;

 private:
  [[noreturn]] void refuse(std::string_view wanted) const {
    fail("its header has \"{}\" where {} belongs", rest_.substr(0, 20), wanted);
  }

  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse(token);
  }

  std::string_view quoted() {
    const std::size_t end = take("'")    ? rest_.find('\'')
                            : take("\"") ? rest_.find('"')
                                         : std::string::npos;
    if (end == std::string::npos) refuse("a string");
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }

  std::string_view quoted_dtype() {
    if (take("[")) encoding_of("structured");
    return quoted();
  }

  Shape sizes() {
    Shape result;
    expect("(");
    while (!take(")")) {
      Size size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc()) refuse("a size");
      rest_.remove_prefix(end - rest_.data());
      result.push_back(size);
      take("L");  // as Python 2 wrote
      if (!take(",") && !rest_.starts_with(')')) refuse("','");
    }
    return result;
  }

  void read_value(std::string_view key) {
    if (key == "descr") {
      dtype = quoted_dtype();
    } else if (key == "shape") {
      shape = sizes();
    } else if (key == "fortran_order") {
      fortran_order = take("True");
      if (fortran_order == false) expect("False");
    } else {
      fail("its header has the unknown key '{}'", key.substr(0, 40));
    }
  }

  std::string_view rest_;
};

Shape reversed(const Shape& shape) {
  Shape result;
  for (const Size size : shape) result.insert(0, size);
  return result;
}

struct Layout {
  std::string dtype;
  bool is_column_major;
  Shape shape;
};

Layout read_header(Input& input) {
  if (input.read_text(magic.size()) != magic) fail("it does not start as an .npy file does");
  const std::uint64_t version = input.read_integer(2, std::endian::big) >> 8;
  if (version < 1 || version > 3) fail("it is of .npy version {}; spool reads 1 to 3", version);
  const std::string text = input.read_text(input.read_integer(version == 1 ? 2 : 4));
  const Header header(text);
  if (!header.dtype || !header.fortran_order || !header.shape)
    fail("its header lacks descr, fortran_order or shape");
  return {*header.dtype, *header.fortran_order, *header.shape};
}

}  // namespace

Tensor read_npy(Input& input, Conversion conversion) {
  const auto [dtype, is_column_major, shape] = read_header(input);
  Tensor stored = read_elements(input, encoding_of(dtype),
                                is_column_major ? reversed(shape) : shape, conversion);
  input.require_end();
  return is_column_major
             ? detail::layout::view(stored, shape, reversed(detail::layout::strides_of(stored)))
             : stored;
}

std::string read_npy_word(Input& input) {
  read_header(input);
  std::string word = input.read_text(std::min<std::uint64_t>(input.remaining(), 64));
  // A Unicode string has four bytes for each letter.
  std::erase(word, '\0');
  return word;
}

std::string npy_header(const Tensor& x) {
  if (x.dtype() == DType::bf16)
    fail("NumPy's formats have no bf16; save it as safetensors, or convert it to f32");
  const Encoding encoding = Encoding::of(x.dtype());
  std::string sizes;
  for (const Size size : x.shape()) sizes += fmt::format("{}, ", size);
  std::string text =
      fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}), }}",
                  encoding.bytes == 1 ? '|' : '<', kind_letters[static_cast<int>(encoding.kind)],
                  encoding.bytes, sizes);
  constexpr std::size_t prefix = magic.size() + 4;
  text.append(63 - (prefix + text.size()) % 64, ' ').push_back('\n');
  return std::string(magic) + '\1' + '\0' + static_cast<char>(text.size() % 256) +
         static_cast<char>(text.size() / 256) + text;
}

}  // namespace detail

Tensor io::load_npy(const std::filesystem::path& path, const ReadOptions& options) {
  return detail::naming(path, [&] {
    detail::require_format(path, detail::Format::npy);
    detail::FileInput input(path);
    return detail::moved(detail::read_npy(input, detail::conversion_for(options)),
                         default_device());
  });
}

void io::save_npy(const std::filesystem::path& path, const Tensor& x) {
  detail::naming(path, [&] {
    const detail::Replacement file(path);
    file.append(detail::npy_header(x));
    file.append(detail::bytes_of(detail::packed(x)));
    file.commit();
  });
}

}  // namespace spool
