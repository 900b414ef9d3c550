#pragma once

#include <spool/tensor/io/detail/input.hpp>

namespace spool::detail {

/// A sparse matrix as a file gives it: on the CPU, in any order, and with its indices unchecked.
struct Coordinates {
  Shape shape;
  Tensor rows, columns, values;
};

/// Collects the entries of a matrix one at a time.
struct EntryList {
  void add(Size row, Size column, double value) {
    rows.push_back(row);
    columns.push_back(column);
    values.push_back(value);
  }
  Coordinates finish(const Shape& shape, DType dtype) const;

  std::vector<Size> rows, columns;
  std::vector<double> values;
};

Coordinates read_matrix_market(const std::filesystem::path& path);
Coordinates read_scipy_matrix(const std::filesystem::path& path);
/// Either, whatever its extension.
Coordinates read_coordinates(const std::filesystem::path& path);

}  // namespace spool::detail
