#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/exact_product.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/detail/allowances.hpp>

namespace spool::detail {

Tensor exact_product(const Tensor& a, const Tensor& b) {
  if (Allowances::now().empty() || a.rank() < 2 || b.rank() < 2) return matmul(a, b);
  const auto value = [&] {
    const WithAllowances none({});
    return matmul(value_of(a), value_of(b));
  };
  return record("matmul", value(),
                wrt(
                    a, [b](const Tensor& dy) { return exact_product(dy, transpose(b)); },
                    [b](const Tensor& da) { return exact_product(da, b); }),
                wrt(
                    b, [a](const Tensor& dy) { return exact_product(transpose(a), dy); },
                    [a](const Tensor& db) { return exact_product(a, db); }));
}

}  // namespace spool::detail
