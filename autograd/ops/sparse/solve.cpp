#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/sparse/pattern.hpp>
#include <spool/tensor/primitives/cpu_only.hpp>

namespace spool::detail {

/// The factors of a matrix or, under `vmap`, of each example's. They are on the CPU.
class SparseFactors {
 public:
  SparseFactors(const Pattern& pattern, const Tensor& values) {
    if (const Batch* batch = batch_in(values)) {
      level_ = batch->level;
      for (Size k = 0; k < batch->level.size; ++k)
        examples_.emplace_back(pattern, primitives::selected(batch->inner, 0, k));
    } else {
      const Pattern::Places places = pattern.on(Device::cpu());
      own_ =
          cpu_only::factor_sparse(pattern.shape()[0], places.rows, places.columns, packed(values));
    }
  }

  /// For `[n, k]`.
  Tensor solve(const Tensor& b, bool is_transposed) const {
    const Batch* batch = batch_in(b);
    if (batch != nullptr && (!level_ || batch->level.number > level_->number)) {
      // Examples that share a matrix are further columns.
      const Tensor turned = primitives::transposed(batch->inner, 0, 1);
      const Tensor x = solve(
          primitives::reshaped(turned, {b.size(0), batch->level.size * b.size(1)}), is_transposed);
      return batched(primitives::transposed(primitives::reshaped(x, turned.shape()), 0, 1),
                     batch->level);
    }
    if (!level_) return moved(own_->solve(moved(b, Device::cpu()), is_transposed), b.device());
    const Tensor all = stacked(b, *level_);
    Tensors parts;
    for (Size k = 0; const SparseFactors& example : examples_)
      parts.push_back(example.solve(primitives::selected(all, 0, k++), is_transposed));
    return batched(parts.empty() ? all : stack(parts), *level_);
  }

 private:
  std::optional<Level> level_;
  std::vector<SparseFactors> examples_;
  std::shared_ptr<const cpu_only::Factorization> own_;
};

namespace {

/// A matrix or its transpose, with the factors that serve both.
struct SparseSystem {
  Tensor solve(const Tensor& b) const {
    const auto of_values = [*this](const Tensor& dx, const Tensor& x, const Needs& needs) {
      const Tensor db = SparseSystem{pattern, values, factors, !is_transposed}.solve(dx);
      if (!needs.inputs[0]) return Tensors{{}, db};
      return Tensors{-sampled_product(pattern, is_transposed ? x : db, is_transposed ? db : x), db};
    };
    const auto tangent = [*this](const Tensors& dxs, const Tensor& x) {
      const Sparse change = SparseAccess::make(pattern, dxs[0]);
      return solve(dxs[1] - matmul(is_transposed ? transpose(change) : change, x));
    };
    return record("sparse solve", factors->solve(value_of(b), is_transposed), {values, b},
                  of_values, tangent);
  }

  SharedPattern pattern;
  Tensor values;
  std::shared_ptr<const SparseFactors> factors;
  bool is_transposed = false;
};

std::shared_ptr<const SparseFactors> factors_of(const Sparse& a) {
  KeptFactors& kept = SparseAccess::factors(a);
  const std::scoped_lock lock(kept.mutex);
  if (!kept.factors || array_of(all_examples(a.values())).is_borrowed())
    kept.factors = std::make_shared<SparseFactors>(*SparseAccess::pattern(a), value_of(a.values()));
  return kept.factors;
}

}  // namespace

Tensor sparse_solve(const Sparse& a, const Tensor& b) {
  if (a.shape()[0] != a.shape()[1]) fail("solve: needs a square matrix, not {}", a.shape());
  if (b.rank() == 0 || b.size(b.rank() == 1 ? 0 : -2) != a.shape()[0])
    fail("solve: the matrix {} and the right-hand side {} do not fit", a.shape(), b.shape());
  const DType dtype = float_type("solve", {a.values(), b});
  const SparseSystem system{SparseAccess::pattern(a), to(a.values(), dtype), factors_of(a)};
  return on_columns(to(b, dtype), [&](const Tensor& columns) { return system.solve(columns); });
}

}  // namespace spool::detail
