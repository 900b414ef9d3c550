// Making a Sparse, and the ops that only rearrange its values.

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/adjoints.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/sparse/pattern.hpp>
#include <spool/tensor/io/detail/coordinates.hpp>

namespace spool {

using detail::fail;
using detail::Pattern;

Sparse::Sparse(std::shared_ptr<const Pattern> pattern, Tensor values)
    : pattern_(std::move(pattern)),
      values_(std::move(values)),
      factors_(std::allocate_shared<detail::KeptFactors>(
          detail::pool::Allocator<detail::KeptFactors>())) {}

Sparse Sparse::from_coordinates(const Tensor& rows, const Tensor& columns, const Tensor& values,
                                const Shape& shape) {
  constexpr std::string_view op = "Sparse::from_coordinates";
  if (shape.size() != 2 || shape[0] < 0 || shape[1] < 0)
    fail("{}: the shape {} is not {{rows, columns}}", op, shape);
  if (shape[0] > 0 && shape[1] > std::numeric_limits<Size>::max() / shape[0])
    fail("{}: the shape {} is past the limit of 2^63 elements", op, shape);
  if (rows.rank() != 1 || columns.shape() != rows.shape() || values.shape() != rows.shape()) {
    fail("{}: the rows {}, the columns {} and the values {} are not all [entries]", op,
         rows.shape(), columns.shape(), values.shape());
  }
  const auto checked = [&](std::string_view what, const Tensor& given, Size end) {
    detail::refuse_batched(op, given, "the examples must share one pattern");
    Tensor indices = detail::moved(given, Device::cpu());
    primitives::check_indices(fmt::format("{}: {}", op, what), indices, end);
    return indices;
  };
  const Tensor i = checked("the rows", rows, shape[0]),
               j = checked("the columns", columns, shape[1]);
  const Tensor floats = detail::as_floating(values);

  // Which ops find the pattern depends on the order of the entries, which no check need know.
  std::optional<detail::Setting<detail::Observer*>> unobserved;
  unobserved.emplace(detail::recorder.observer, nullptr);
  const Tensor keys = i * shape[1] + j;
  if (!primitives::holds_anywhere(slice(keys, 0, 1) <= slice(keys, 0, 0, -1)))
    return {Pattern::make(shape, i, j), floats};
  const Unique places = unique_all(keys);
  const Tensor own_rows = floor_divide(places.values, shape[1]);
  auto pattern = Pattern::make(shape, own_rows, places.values - own_rows * shape[1]);
  unobserved.reset();
  return {std::move(pattern),
          detail::spread_taken(floats, 0, detail::moved(places.inverse, floats.device()),
                               own_rows.shape())};
}

Sparse Sparse::from_dense(const Tensor& x) {
  if (x.rank() != 2) fail("Sparse::from_dense: {} is not a matrix", x.shape());
  detail::refuse_batched("Sparse::from_dense", x, "the examples must share one pattern");
  const Tensor places = nonzero(x), rows = select(places, 1, 0), columns = select(places, 1, 1);
  return {Pattern::make(x.shape(), rows, columns), detail::as_floating(x[{rows, columns}])};
}

Sparse Sparse::load(const std::filesystem::path& path) {
  return detail::naming(path, [&] {
    const auto [shape, rows, columns, values] = detail::read_coordinates(path);
    return from_coordinates(rows, columns, detail::moved(values, default_device()), shape);
  });
}

const Shape& Sparse::shape() const { return pattern_->shape(); }
Tensor Sparse::rows() const { return pattern_->on(values_.device()).rows; }
Tensor Sparse::columns() const { return pattern_->on(values_.device()).columns; }

Sparse Sparse::with_values(const Tensor& values) const {
  if (values.shape() != values_.shape())
    fail("Sparse::with_values: they are {}, but the pattern has {} entries", values.shape(),
         values_.numel());
  return {pattern_, detail::as_floating(values)};
}

Sparse transpose(const Sparse& a) {
  auto turned = Pattern::transposed(a.pattern_);
  const Tensor order = turned->on(a.values_.device()).in_transpose;
  return {std::move(turned), detail::taken(a.values_, 0, order)};
}

Sparse softmax(const Sparse& a) {
  return a.with_values(segment_softmax(a.values(), a.rows(), a.shape()[0]));
}

Tensor to_dense(const Sparse& a) {
  return reshape(detail::spread_taken(a.values(), 0, a.rows() * a.shape()[1] + a.columns(),
                                      {a.shape().numel()}),
                 a.shape());
}

}  // namespace spool
