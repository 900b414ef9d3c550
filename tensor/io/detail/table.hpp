#pragma once

#include <spool/tensor/io/tables.hpp>

namespace spool::detail {

/// Turns the cells of a table, as they come, into columns. Its errors leave the line to the caller.
class TableBuilder {
 public:
  explicit TableBuilder(const io::CsvOptions& options) : options_(options) {}

  void add_cell(std::string_view text);
  void end_row();
  io::TensorMap finish();

 private:
  struct Column {
    std::string name;
    bool is_wanted = false;
    /// The bits of doubles, or integers.
    std::vector<Size> values = {};
  };

  void take_names();
  void check_names() const;
  Size parsed(const Column& column, std::string_view text) const;

  const io::CsvOptions& options_;
  /// The cells of the first row, until that ends.
  std::vector<std::string> first_row_;
  std::vector<Column> columns_;
  /// Of the present row. Its empty cells are held back until one is not.
  std::size_t cells_ = 0, cells_taken_ = 0;
  Size rows_ = 0;
  bool has_gap_ = false, has_empty_cells_ = false;
};

}  // namespace spool::detail
