#include <spool/tensor/primitives/compositions/composing.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool::detail {

using namespace composing;
using primitives::as_rows;

Tensor Backend::weight_product(const Tensor& x, const Tensor& weight, WeightLayout layout,
                               const Tensor& bias) {
  const Tensor matrix =
      converted(layout == WeightLayout::out_by_in ? transposed(weight, 0, 1) : weight, x.dtype());
  const Tensor product =
      reshaped(batched_product(as_rows(x), matrix, {}), resized(x.shape(), -1, matrix.size(1)));
  return bias.defined() ? mapped(std::plus{}, product, bias) : product;
}

void Backend::add_transposed_product(Tensor& total, const Tensor& left, const Tensor& right) {
  const Tensor product = batched_product(transposed(as_rows(left), 0, 1), as_rows(right), {});
  total = total.defined() ? mapped(std::plus{}, total, product) : product;
}

}  // namespace spool::detail
