#pragma once

#include <mutex>

#include <spool/autograd/ops/sparse.hpp>
#include <spool/tensor/detail/function_ref.hpp>

namespace spool::detail {

using SharedPattern = std::shared_ptr<const Pattern>;

/// Where the entries of a sparse matrix are. Nothing in it grows with the matrix's size alone.
class Pattern {
 public:
  /// Each is `[entries]` of i64.
  struct Places {
    Tensor rows, columns;
    /// Where each entry is among those of the transpose. Undefined until that is first asked for.
    Tensor in_transpose = {};
  };

  /// From distinct places on the CPU, in order.
  static SharedPattern make(const Shape& shape, const Tensor& rows, const Tensor& columns);
  static SharedPattern transposed(const SharedPattern& pattern);

  const Shape& shape() const { return shape_; }
  Size entry_count() const { return count_; }
  /// A device gets its copy once.
  Places on(Device device) const;

 private:
  /// A pattern and its transpose, which live as long as either is used.
  struct Pair;

  Pair* pair_ = nullptr;
  Shape shape_;
  Size count_ = 0;
  /// The CPU's come first.
  mutable std::vector<Places> copies_;
};

class SparseFactors;

/// The factors of one Sparse and its copies, once they have been needed.
struct KeptFactors {
  std::mutex mutex;
  std::shared_ptr<const SparseFactors> factors;
};

struct SparseAccess {
  static Sparse make(SharedPattern pattern, Tensor values) {
    return {std::move(pattern), std::move(values)};
  }
  static const SharedPattern& pattern(const Sparse& a) { return a.pattern_; }
  static KeptFactors& factors(const Sparse& a) { return *a.factors_; }
};

// These two are each other's adjoints. Their operands are floats of one dtype.

/// The matrix of `values` times `[columns, k]`.
Tensor sparse_product(const SharedPattern& pattern, const Tensor& values, const Tensor& x);
/// For each entry, its row of `[rows, k]` times its row of `[columns, k]`.
Tensor sampled_product(const SharedPattern& pattern, const Tensor& left, const Tensor& right);

/// `linalg::solve`.
Tensor sparse_solve(const Sparse& a, const Tensor& b);

/// Applies `f`, from `[n, k]` to `[m, k]`, to the columns of `[n]` or of `[..., n, k]`.
Tensor on_columns(const Tensor& x, FunctionRef<Tensor(const Tensor&)> f);

}  // namespace spool::detail
