#pragma once

#include <filesystem>
#include <memory>

#include <spool/tensor/tensor.hpp>

/// Sparse matrices. `linalg::solve` takes one too.
namespace spool {
namespace detail {
class Pattern;
struct SparseAccess;
struct KeptFactors;
}  // namespace detail

/// A matrix that stores only some entries: a fixed pattern, which its copies share, and an ordinary
/// Tensor of values. It is immutable, and lives on the device of its values.
class Sparse {
 public:
  /// From `[entries]` of i64, i64 and floats, in any order. The values of a repeated place add up.
  static Sparse from_coordinates(const Tensor& rows, const Tensor& columns, const Tensor& values,
                                 const Shape& shape);
  /// The elements of a matrix that are not zero.
  static Sparse from_dense(const Tensor& x);
  /// Reads a Matrix Market file, gzipped or not, or what `scipy.sparse.save_npz` writes. The values
  /// are f32 if the file's are, and otherwise f64.
  static Sparse load(const std::filesystem::path& path);

  /// `{rows, columns}`.
  const Shape& shape() const;
  /// The row of each entry. They are in order of row, and then of column.
  Tensor rows() const;
  /// The column of each entry.
  Tensor columns() const;
  /// `[entries]`, through which gradients flow.
  const Tensor& values() const { return values_; }
  /// The same pattern, with other values. It copies nothing.
  Sparse with_values(const Tensor& values) const;

  // Only a Sparse argument finds these, so `matmul` and the like can still be passed as functions.
  /// The product with `[columns]` or `[..., columns, k]`. Call this and the next three without
  /// `spool::`.
  friend Tensor matmul(const Sparse& a, const Tensor& x);
  /// The product of `[..., rows]` and `a`.
  friend Tensor matmul(const Tensor& x, const Sparse& a);
  /// The first call on a pattern sorts its entries by column, and the later ones reuse that.
  friend Sparse transpose(const Sparse& a);
  /// Over the entries of each row. What is not stored takes no share.
  friend Sparse softmax(const Sparse& a);

 private:
  friend struct detail::SparseAccess;

  Sparse(std::shared_ptr<const detail::Pattern> pattern, Tensor values);

  std::shared_ptr<const detail::Pattern> pattern_;
  Tensor values_;
  std::shared_ptr<detail::KeptFactors> factors_;
};

/// The whole matrix, with zeros where nothing is stored.
Tensor to_dense(const Sparse& a);

/// `matmul(x, y)` for `[rows, k]` and `[k, columns]`, computed only at the entries of `a`, whose
/// values it ignores.
Sparse sampled_matmul(const Sparse& a, const Tensor& x, const Tensor& y);

}  // namespace spool
