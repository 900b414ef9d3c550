#include <bit>
#include <charconv>
#include <cmath>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/locale/utf.hpp>
#include <fmt/ranges.h>

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/io/detail/table.hpp>

namespace spool::detail {
namespace {

template <class T>
std::optional<T> whole_cell_as(std::string_view text) {
  T value{};
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && stop == text.end() ? std::optional(value) : std::nullopt;
}

/// As pandas, R and Excel write them.
std::optional<double> value_of_word(std::string_view text) {
  const auto is = [&](std::string_view word) { return boost::iequals(word, text); };
  if (is("true") || is("false")) return is("true") ? 1 : 0;
  if (text.empty() || is("na") || is("n/a") || is("#n/a") || is("<na>") || is("null"))
    return std::nan("");
  return {};
}

/// The cell as C would write it. A point that does not mark the decimals stays in the way.
std::string in_plain_form(std::string_view text, char decimal) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  std::string plain(
      text.substr(text.starts_with('+') && !text.starts_with("+-") && text.size() > 1 ? 1 : 0));
  for (char& c : plain) c = c == decimal ? '.' : c == '.' ? decimal : c;
  return plain;
}

bool is_utf8(std::string_view text) {
  using Utf8 = boost::locale::utf::utf_traits<char>;
  for (const char* next = text.begin(); next != text.end();) {
    if (!boost::locale::utf::is_valid_codepoint(Utf8::decode(next, text.end()))) return false;
  }
  return true;
}

}  // namespace

void TableBuilder::add_cell(std::string_view text) {
  if (columns_.empty()) return void(first_row_.emplace_back(text));
  if (++cells_; text.empty()) return;
  if (has_gap_)
    fail(
        "an empty row comes before it, which may be a gap or missing values; delete that, or write "
        "NA in it");
  if (cells_ > columns_.size()) {
    fail(
        "it has more than the first row's {} cells. If that is a title, set skip_lines; if the "
        "rows have names, give their column an empty one; if a number has a comma, quote it",
        columns_.size());
  }
  if (cells_ > 1 && columns_[cells_ - 1].name.empty() && options_.columns.empty())
    fail("column {} has no name; if the first row is a title, set skip_lines", cells_);
  for (; cells_taken_ < cells_; ++cells_taken_) {
    Column& column = columns_[cells_taken_];
    if (column.is_wanted)
      column.values.push_back(parsed(column, cells_taken_ + 1 == cells_ ? text : ""));
  }
}

void TableBuilder::end_row() {
  if (columns_.empty()) return take_names();
  const std::size_t cells = std::exchange(cells_, 0), taken = std::exchange(cells_taken_, 0);
  // pandas writes a lone missing value as a pair of quotes.
  if (taken == 0 && (cells != 1 || columns_.size() > 1)) {
    has_gap_ |= cells > 1 || columns_.size() == 1;
    has_empty_cells_ |= cells > 1;
    return;
  }
  const auto is_named = [](const Column& column) { return !column.name.empty(); };
  if (std::ranges::any_of(std::span(columns_).subspan(std::min(cells, columns_.size())), is_named))
    fail("it has {} cells, but the first row has {}", cells, columns_.size());
  for (Column& column : std::span(columns_).subspan(taken)) {
    if (column.is_wanted) column.values.push_back(parsed(column, ""));
  }
  ++rows_;
}

void TableBuilder::take_names() {
  const std::vector<std::string> cells = std::exchange(first_row_, {});
  if (cells.empty() || (options_.header && std::ranges::all_of(cells, &std::string::empty))) return;
  for (const std::string& cell : cells) {
    const std::string name = options_.header ? cell : std::to_string(columns_.size());
    if (!is_utf8(name))
      fail("the name of column {} is not UTF-8; save the table as \"CSV UTF-8\"",
           columns_.size() + 1);
    // pandas and R put the rows' own labels in a first column without a name.
    const bool is_wanted =
        options_.columns.empty() ? !name.empty() : std::ranges::count(options_.columns, name) > 0;
    columns_.push_back({name, is_wanted});
  }
  check_names();
  if (options_.header) return;
  for (const std::string& cell : cells) add_cell(cell);
  end_row();
}

void TableBuilder::check_names() const {
  std::map<std::string_view, int> counts;
  std::vector<std::string> shown;
  bool are_values = true, has_number = false, are_positions = true;
  for (const Column& column : columns_) {
    if (column.name.empty()) continue;
    const std::string plain = in_plain_form(column.name, options_.decimal);
    has_number |= whole_cell_as<double>(plain).has_value();
    are_values &= whole_cell_as<double>(plain) || value_of_word(plain);
    are_positions &= column.name == std::to_string(counts.size());
    if (++counts[column.name] > 1 && column.is_wanted && !(are_values && has_number))
      fail("two columns are named \"{}\"", column.name);
    if (shown.size() < 20) shown.push_back(fmt::format("\"{}\"", column.name.substr(0, 60)));
  }
  if (are_values && has_number && !are_positions && options_.columns.empty())
    fail(
        "it has numbers where the names belong; pass {{.header = false}}, or ask for columns by "
        "those names");
  for (const std::string& name : options_.columns) {
    if (counts[name] == 1 || (name.empty() && columns_[0].is_wanted)) continue;
    if (counts[name] > 1) fail("two columns are named \"{}\"", name);
    fail("it has no column \"{}\", but has {}{}; if that row is a title, set skip_lines", name,
         fmt::join(shown, ", "), columns_.size() > 20 ? " and more" : "");
  }
}

Size TableBuilder::parsed(const Column& column, std::string_view text) const {
  const bool wants_integers = options_.dtype == DType::i64;
  if (!wants_integers && options_.decimal == '.') [[likely]] {
    if (const auto value = whole_cell_as<double>(text)) return std::bit_cast<Size>(*value);
  }
  const std::string plain = in_plain_form(text, options_.decimal);
  if (const auto exact = wants_integers ? whole_cell_as<Size>(plain) : std::nullopt) return *exact;
  auto value = whole_cell_as<double>(plain);
  if (!value) value = value_of_word(plain);
  if (value && !wants_integers) return std::bit_cast<Size>(*value);
  if (value && *value == std::floor(*value) && std::abs(*value) < 0x1p53)
    return static_cast<Size>(*value);
  const char other_mark = options_.decimal == '.' ? ',' : '.';
  const std::string remedy =
      !value && whole_cell_as<double>(in_plain_form(text, other_mark))
          ? fmt::format("; if '{0}' marks the decimals, pass {{.decimal = '{0}'}}", other_mark)
      : text.find_first_of(";\t") != std::string_view::npos
          ? "; if that is two cells, set .delimiter"
      : options_.columns.empty() ? "; to leave a column out, name the others in {.columns}"
                                 : "";
  fail("\"{}\" in the column \"{}\" is not {}{}", text.substr(0, 60), column.name,
       wants_integers ? "a whole number" : "a number", remedy);
}

io::TensorMap TableBuilder::finish() {
  if (columns_.empty()) fail("it has no rows");
  if (has_empty_cells_)
    fail(
        "after its {} rows come some whose cells are all empty, which may be a spreadsheet's "
        "leftovers or missing values; delete those, or write NA in them",
        rows_);
  io::TensorMap table;
  for (Column& column : columns_) {
    if (!column.is_wanted || table.contains(column.name)) continue;
    const std::vector<Size> bits = std::move(column.values);
    const Tensor values =
        uninitialized({rows_}, options_.dtype == DType::i64 ? DType::i64 : DType::f64);
    std::ranges::copy(std::as_bytes(std::span(bits)), writable<std::byte>(values));
    table[column.name] = moved(converted(values, options_.dtype), default_device());
  }
  return table;
}

}  // namespace spool::detail
