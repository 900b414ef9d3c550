// NIST's Matrix Market format. Eigen's reader for it ignores symmetry, and passes over bad lines.

#include <charconv>

#include <boost/algorithm/string/case_conv.hpp>
#include <fmt/ranges.h>

#include <spool/tensor/io/detail/coordinates.hpp>
#include <spool/tensor/io/detail/gzip_input.hpp>

namespace spool::detail {
namespace {

/// The words of a text, a line at a time.
class MarketLines {
 public:
  explicit MarketLines(const std::filesystem::path& path) : input_(path) {}

  /// Returns false at the end.
  bool next() {
    std::size_t end = 0;
    while ((end = next_break()) == text_.size() && read_more()) {
    }
    if (start_ == text_.size()) return false;
    end = std::min(end, text_.size());
    rest_ = std::string_view(text_).substr(start_, end - start_);
    start_ = std::min(end + 1, text_.size());
    const bool is_half_of_break =
        std::exchange(is_after_return_, text_[end] == '\r') && rest_.empty() && text_[end] == '\n';
    if (is_half_of_break) return next();
    ++number_;
    return true;
  }

  /// The same, past comments and blank lines.
  bool next_data() {
    while (next()) {
      skip_blanks();
      if (!rest_.empty() && rest_[0] != '%') return true;
    }
    return false;
  }

  std::string_view word() {
    skip_blanks();
    const auto length = std::ranges::find_if(rest_, is_blank) - rest_.begin();
    return std::exchange(rest_, rest_.substr(length)).substr(0, length);
  }

  template <class T>
  T number(std::string_view what) {
    const std::string_view given = word();
    T value = 0;
    const auto parses = [&](std::string_view digits) {
      const auto [stop, error] = std::from_chars(digits.begin(), digits.end(), value);
      return error == std::errc() && stop == digits.end();
    };
    if (parses(given)) return value;
    // Fortran writes a plus, and D for the exponent.
    std::string plain(given.substr(given.starts_with('+') ? 1 : 0));
    std::ranges::replace_if(plain, [](char c) { return c == 'D' || c == 'd'; }, 'e');
    if (!parses(plain))
      refuse(fmt::format("has \"{}\" where {} belongs", given.substr(0, 40), what));
    return value;
  }

  void require_end() {
    if (const std::string_view more = word(); !more.empty() && more[0] != '%')
      refuse(fmt::format("has \"{}\" after its last number", more.substr(0, 40)));
  }

  [[noreturn]] void refuse(std::string_view problem) const { fail("line {} {}", number_, problem); }

 private:
  static constexpr auto is_blank = [](char c) { return c == ' ' || c == '\t'; };

  void skip_blanks() {
    rest_.remove_prefix(std::ranges::find_if_not(rest_, is_blank) - rest_.begin());
  }

  std::size_t next_break() const {
    std::size_t end = start_;
    while (end < text_.size() && text_[end] != '\n' && text_[end] != '\r') ++end;
    return end;
  }

  bool read_more() {
    constexpr std::size_t piece = 1 << 16;
    text_.erase(0, std::exchange(start_, 0));
    const std::size_t held = text_.size();
    if (held > piece) fail("line {} is longer than {} bytes", number_ + 1, piece);
    text_.resize(held + piece);
    text_.resize(held + input_.read_some(std::span(text_).subspan(held)));
    return text_.size() > held;
  }

  GzipInput input_;
  std::string text_;
  std::size_t start_ = 0;
  std::string_view rest_;
  Size number_ = 0;
  bool is_after_return_ = false;
};

struct Banner {
  explicit Banner(MarketLines& lines) {
    if (!lines.next()) fail("it is empty");
    const auto word = [&] { return boost::to_lower_copy(std::string(lines.word())); };
    if (!word().ends_with("%matrixmarket") || word() != "matrix") {
      fail(
          "it does not start with \"%%MatrixMarket matrix\", and is no .npz file; if it is a tar "
          "archive, unpack it first");
    }
    const auto one_of = [&](std::initializer_list<std::string_view> known) {
      std::string found = word();
      if (std::ranges::count(known, found) == 0)
        lines.refuse(fmt::format("has \"{}\", but spool reads {}", found, fmt::join(known, ", ")));
      return found;
    };
    is_dense = one_of({"coordinate", "array"}) == "array";
    has_values = one_of({"real", "double", "integer", "unsigned-integer", "pattern"}) != "pattern";
    const std::string symmetry = one_of({"general", "symmetric", "skew-symmetric", "hermitian"});
    mirror = symmetry == "general" ? 0 : symmetry == "skew-symmetric" ? -1 : 1;
    if (is_dense && !has_values) lines.refuse("says \"array pattern\", which holds nothing");
  }

  bool is_dense, has_values;
  /// What an entry is multiplied by, to give the one across the diagonal; 0 if that is its own.
  double mirror;
};

class MarketFile {
 public:
  explicit MarketFile(const std::filesystem::path& path) : lines_(path), banner_(lines_) {
    if (!lines_.next_data()) fail("it ends before the line with its sizes");
    height_ = count("the number of rows");
    width_ = count("the number of columns");
    const Size promised = banner_.is_dense ? 0 : count("the number of entries");
    lines_.require_end();
    if (banner_.mirror != 0 && height_ != width_)
      lines_.refuse("gives a matrix that is not square, though the first line calls it symmetric");
    banner_.is_dense ? read_columns() : read_entries(promised);
    if (lines_.next_data()) lines_.refuse("is past the number of entries that the file states");
  }

  Coordinates coordinates() const { return entries_.finish({height_, width_}, DType::f64); }

 private:
  Size count(std::string_view what) {
    const auto value = lines_.number<Size>(what);
    if (value < 0) lines_.refuse(fmt::format("has {} for {}", value, what));
    return value;
  }

  Size index(std::string_view what, Size end) {
    const auto value = lines_.number<Size>(what);
    if (value < 1 || value > end)
      lines_.refuse(fmt::format("has {} for {}, outside 1 to {}", value, what, end));
    return value - 1;
  }

  double last_value() {
    const double value = banner_.has_values ? lines_.number<double>("a value") : 1;
    lines_.require_end();
    return value;
  }

  void add(Size row, Size column, double value) {
    entries_.add(row, column, value);
    // NOLINTNEXTLINE(readability-suspicious-call-argument): that is the mirror image.
    if (banner_.mirror != 0 && row != column) entries_.add(column, row, banner_.mirror * value);
  }

  void read_entries(Size promised) {
    bool has_upper = false, has_lower = false;
    for (Size found = 0; found < promised; ++found) {
      if (!lines_.next_data()) fail("it is cut short, after {} of {} entries", found, promised);
      const Size row = index("a row", height_), column = index("a column", width_);
      has_upper |= row < column;
      has_lower |= row > column;
      if (banner_.mirror != 0 && has_upper && has_lower)
        lines_.refuse("is in the other triangle, though a symmetric file lists only one");
      add(row, column, last_value());
    }
  }

  void read_columns() {
    for (Size column = 0; column < width_ && height_ > 0; ++column) {
      const Size first = banner_.mirror == 0 ? 0 : banner_.mirror > 0 ? column : column + 1;
      for (Size row = first; row < height_; ++row) {
        if (!lines_.next_data()) fail("it is cut short, in column {} of {}", column + 1, width_);
        if (const double value = last_value(); value != 0) add(row, column, value);
      }
    }
  }

  MarketLines lines_;
  Banner banner_;
  Size height_ = 0, width_ = 0;
  EntryList entries_;
};

}  // namespace

Coordinates read_matrix_market(const std::filesystem::path& path) {
  return MarketFile(path).coordinates();
}

}  // namespace spool::detail
