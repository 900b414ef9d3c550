#include <csv.h>

#include <spool/tensor/io/detail/gzip_input.hpp>
#include <spool/tensor/io/detail/table.hpp>

namespace spool::io {

using detail::fail;

namespace {

/// Passes what libcsv finds on to a table, and keeps count of the lines.
class CsvParser {
 public:
  CsvParser(const CsvOptions& options, char delimiter, Size first_line)
      : table_(options), line_(first_line) {
    csv_init(&parser_, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
    csv_set_delim(&parser_, delimiter);
    csv_set_blk_size(&parser_, 1 << 16);
  }
  CsvParser(const CsvParser&) = delete;
  CsvParser& operator=(const CsvParser&) = delete;
  ~CsvParser() { csv_free(&parser_); }

  void read(std::string_view bytes) {
    csv_parse(&parser_, bytes.data(), bytes.size(), on_cell, on_row, this);
    check("a quote is out of place; one inside a cell must be doubled, and the cell quoted");
    if (csv_get_buffer_size(&parser_) > detail::largest_header)
      fail("line {}: a quote is never closed, or a cell is past the limit of {} MiB", line_,
           detail::largest_header >> 20);
  }

  TensorMap finish() {
    csv_fini(&parser_, on_cell, on_row, this);
    check("a quote is never closed");
    return table_.finish();
  }

 private:
  /// No exception may pass through the library.
  void guarded(const auto& body) noexcept {
    if (failure_) return;
    try {
      body();
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  static void on_cell(void* bytes, std::size_t size, void* context) {
    auto& self = *static_cast<CsvParser*>(context);
    self.guarded([&] {
      const std::string_view text(static_cast<const char*>(bytes), size);
      self.table_.add_cell(text);
      self.last_break_ = 0;
      self.line_ += std::ranges::count(text, '\n');
    });
  }

  static void on_row(int ending, void* context) {
    auto& self = *static_cast<CsvParser*>(context);
    self.guarded([&] {
      if (std::exchange(self.last_break_, ending) == '\r' && ending == '\n') return;
      self.table_.end_row();
      ++self.line_;
    });
  }

  void check(std::string_view problem) {
    if (failure_)
      detail::naming(fmt::format("line {}", line_), [&] { std::rethrow_exception(failure_); });
    if (csv_error(&parser_) != CSV_SUCCESS) fail("line {}: {}", line_, problem);
  }

  csv_parser parser_{};
  detail::TableBuilder table_;
  Size line_;
  int last_break_ = 0;
  std::exception_ptr failure_;
};

/// A text file, a piece at a time.
class TextPieces {
 public:
  explicit TextPieces(const std::filesystem::path& path) : input_(path) {
    refill();
    if (rest.starts_with("PK\3\4") || rest.starts_with("\xD0\xCF\x11\xE0"))
      fail("it is a workbook or a zip; save the sheet as CSV");
    if (rest.starts_with("\xFF\xFE") || rest.find('\0') != std::string_view::npos)
      fail("it is not UTF-8, but UTF-16 or no text at all; save the table as \"CSV UTF-8\"");
    if (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);
  }

  bool refill() {
    rest = {buffer_.data(), input_.read_some(buffer_)};
    return !rest.empty();
  }

  void skip_line() {
    const std::size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    rest.remove_prefix(std::min(end + (rest.substr(end).starts_with("\r\n") ? 2 : 1), rest.size()));
    if (rest.empty())
      fail("it has no rows, or those to skip are past the limit of {} MiB", buffer_.size() >> 20);
  }

  std::string_view rest;

 private:
  detail::GzipInput input_;
  std::string buffer_ = std::string(std::size_t{1} << 20, '\0');
};

char delimiter_of(std::string_view text, const CsvOptions& options) {
  std::map<char, Size> counts;
  bool is_quoted = false;
  for (const char c : text.substr(std::min(text.find_first_not_of("\r\n"), text.size()))) {
    if (c == '"') is_quoted = !is_quoted;
    if (!is_quoted && (c == '\r' || c == '\n')) break;
    if (!is_quoted) ++counts[c];
  }
  if (options.decimal == ',') {
    // Between commas, a number that has one is quoted.
    const bool has_only_commas = counts[','] > 0 && counts[';'] + counts['\t'] == 0;
    if (has_only_commas && text.find('"') != std::string_view::npos) return ',';
    if (has_only_commas && options.header)
      fail("its first row has commas, which may part the columns or not; set .delimiter");
    counts[','] = -1;
  }
  return std::ranges::max({',', ';', '\t'}, {}, [&](char c) { return counts[c]; });
}

}  // namespace

TensorMap load_csv(const std::filesystem::path& path, const CsvOptions& options) {
  return detail::naming(path, [&] {
    if (!detail::is_wide_float(options.dtype) && options.dtype != DType::i64)
      fail("a table is read as f32, f64 or i64, not {}", options.dtype);
    if (options.decimal != '.' && options.decimal != ',') fail("the decimal mark is '.' or ','");
    TextPieces text(path);
    Size line = 1;
    for (; line <= options.skip_lines; ++line) text.skip_line();
    std::optional<char> delimiter = options.delimiter;
    // Excel takes such a line for a hint.
    if (text.rest.starts_with("sep=") && text.rest.find_first_of("\r\n") == 5) {
      delimiter = text.rest[4];
      text.skip_line();
      ++line;
    }
    CsvParser parser(options, delimiter ? *delimiter : delimiter_of(text.rest, options), line);
    for (bool has_more = true; has_more; has_more = text.refill()) parser.read(text.rest);
    return parser.finish();
  });
}

}  // namespace spool::io
