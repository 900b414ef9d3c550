#pragma once

#include <optional>

#include <spool/tensor/io/files.hpp>

/// Tables of numbers.
namespace spool::io {

/// For `load_csv`.
struct CsvOptions {
  /// The names of those to read; the others may hold anything. By default, all.
  std::vector<std::string> columns = {};
  /// f64 keeps every digit that it can. With i64, each cell must be a whole number.
  DType dtype = DType::f64;
  /// By default, whichever of a comma, a semicolon and a tab the first row has most of.
  std::optional<char> delimiter = {};
  /// `','` for a table that writes a half as 0,5.
  char decimal = '.';
  /// How many lines to pass over first, such as a title.
  Size skip_lines = 0;
  /// Whether the first row has the names. If not, they are "0", "1" and so on.
  bool header = true;
};

/// A vector for each column of a table in UTF-8, gzipped or not. An empty cell, or one such as
/// `NA`, is NaN, and `TRUE` and `FALSE` are 1 and 0. Any other cell that is not a number is an
/// error.
TensorMap load_csv(const std::filesystem::path& path, const CsvOptions& options = {});

}  // namespace spool::io
